#include "daemon/output/summary.h"

#include "collector/base/clock.h"
#include "proto/formats.h"
#include "proto/merge.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

enum { FUNCTIONS_SHOWN = 10, NAME_BYTES_SHOWN = 100, COMMENTS_SHOWN = 8, AMOUNT_MAX = 32 };

struct function {
    const char *name;
    int64_t value; /* of the samples whose innermost frame it is */
};

static const char *format_amount(int64_t value, const char *unit, char text[AMOUNT_MAX])
{
    const double amount = (double)value;
    if (strcmp(unit, "nanoseconds") == 0)
        (void)snprintf(text, AMOUNT_MAX, "%.2f s", amount / SECOND_NS);
    else if (strcmp(unit, "bytes") != 0)
        (void)snprintf(text, AMOUNT_MAX, "%" PRId64, value);
    else if (value < (int64_t)MIB)
        (void)snprintf(text, AMOUNT_MAX, "%.1f KiB", amount / KIB);
    else
        (void)snprintf(text, AMOUNT_MAX, "%.1f MiB", amount / MIB);
    return text;
}

static const char *what_is_counted(const struct profile_type *type)
{
    switch (type->kind) {
    case PROFILE_CPU:
        return "of CPU time";
    case PROFILE_WALL:
        return "of threads' time";
    case PROFILE_THREADS:
        return "threads";
    case PROFILE_THREADCREATE:
        return "threads started";
    case PROFILE_HEAP:
        return strcmp(type->name, "heap") == 0 ? "live at the peak" : "allocated";
    default:
        return "of waiting";
    }
}

static int add_up(const struct names *names, const struct profile_type *type,
                  struct buffer *functions, int64_t *total)
{
    CLEANUP(table_free) struct table seen = {0};
    const struct snapshot *const snapshot = names->snapshot;
    const struct snapshot_sample *const samples = snapshot->samples.data;
    struct value_reader reader = {.type = type, .period = snapshot->period};
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++) {
        int64_t values[SAMPLE_VALUES];
        value_reader_next(&reader, samples[i].values, values);
        const struct function first = {names_location(names, samples[i].node)->symbol.lines[0].name,
                                       0};
        const int32_t index = table_intern(&seen, first.name, strlen(first.name) + 1);
        const bool is_new = (size_t)index == BUFFER_COUNT(functions, struct function);
        if (index < 0 || (is_new && buffer_append(functions, &first, sizeof first) < 0) ||
            !functions->data)
            return -ENOMEM;
        struct function *const function = (struct function *)functions->data + index;
        function->value = value_sum(function->value, values[type->default_value]);
        *total = value_sum(*total, values[type->default_value]);
    }
    return 0;
}

static int compare_hottest_first(const void *left, const void *right)
{
    const struct function *const a = left, *const b = right;
    return a->value != b->value ? (a->value < b->value) - (a->value > b->value)
                                : strcmp(a->name, b->name);
}

static void write_function(const struct function *function, int64_t total, const char *unit,
                           struct output *output)
{
    char amount[AMOUNT_MAX];
    const size_t length = strlen(function->name);
    output_format(output, "  %5.1f%%  %10s  ", 100 * (double)function->value / (double)total,
                  format_amount(function->value, unit, amount));
    output_text(output, function->name, MINIMUM(length, (size_t)NAME_BYTES_SHOWN), TEXT_LINE);
    output_string(output, length > NAME_BYTES_SHOWN ? "...\n" : "\n");
}

static void write_comments(const struct snapshot *snapshot, struct output *output)
{
    size_t count = 0;
    for (const char *comment = NULL; (comment = next_comment(snapshot, comment));) {
        if (++count > COMMENTS_SHOWN)
            continue;
        output_string(output, "pprofd: ");
        output_name(output, comment, TEXT_LINE);
        output_string(output, "\n");
    }
    if (count > COMMENTS_SHOWN)
        output_format(output, "pprofd: the profile has %zu more comments\n",
                      count - COMMENTS_SHOWN);
}

void summary_write(const struct names *names, const struct profile_type *type,
                   struct output *output)
{
    CLEANUP(buffer_free) struct buffer functions = {0};
    int64_t total = 0;
    if (add_up(names, type, &functions, &total) < 0) {
        output->error = -ENOMEM;
        return;
    }
    char amount[AMOUNT_MAX];
    const char *const unit = type->values[type->default_value].unit;
    output_format(output, "%s %s", format_amount(total, unit, amount), what_is_counted(type));
    if (type->windowed)
        output_format(output, " in %s", format_amount(names->snapshot->duration_ns, unit, amount));
    output_string(output, "\n");

    struct function *const each = functions.data;
    const size_t count = BUFFER_COUNT(&functions, struct function);
    if (count > 0)
        qsort(each, count, sizeof *each, compare_hottest_first);
    for (size_t i = 0; i < MINIMUM(count, (size_t)FUNCTIONS_SHOWN) && each[i].value > 0; i++)
        write_function(&each[i], total, unit, output);
    write_comments(names->snapshot, output);
}
