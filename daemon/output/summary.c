#include "daemon/output/summary.h"

#include "collector/base/clock.h"
#include "daemon/output/functions.h"
#include "proto/formats.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { FUNCTIONS_SHOWN = 10, NAME_BYTES_SHOWN = 100, COMMENTS_SHOWN = 8 };

const char *amount_format(int64_t value, const char *unit, char text[AMOUNT_MAX])
{
    const double amount = (double)value;
    if (strcmp(unit, "nanoseconds") == 0 && value != 0 && fabs(amount) < 10 * MILLISECOND_NS)
        (void)snprintf(text, AMOUNT_MAX, "%.3f ms", amount / MILLISECOND_NS);
    else if (strcmp(unit, "nanoseconds") == 0)
        (void)snprintf(text, AMOUNT_MAX, "%.2f s", amount / SECOND_NS);
    else if (strcmp(unit, "bytes") != 0)
        (void)snprintf(text, AMOUNT_MAX, "%" PRId64, value);
    else if (fabs(amount) < KIB)
        (void)snprintf(text, AMOUNT_MAX, "%" PRId64 " B", value);
    else if (fabs(amount) < MIB)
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

static void write_function(const struct function *function, int64_t total, const char *unit,
                           struct output *output)
{
    char amount[AMOUNT_MAX];
    const size_t length = strlen(function->name);
    output_format(output, "  %5.1f%%  %10s  ", 100 * (double)function->self / (double)total,
                  amount_format(function->self, unit, amount));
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
    CLEANUP(functions_free) struct functions functions = {0};
    if (functions_add_up(names, type, &functions) < 0) {
        output->error = -ENOMEM;
        return;
    }
    char amount[AMOUNT_MAX];
    const int64_t total = functions.sums[type->default_value];
    const char *const unit = type->values[type->default_value].unit;
    output_format(output, "%s %s", amount_format(total, unit, amount), what_is_counted(type));
    if (type->windowed)
        output_format(output, " in %s", amount_format(names->snapshot->duration_ns, unit, amount));
    output_string(output, "\n");

    const struct function *const each = functions.each.data;
    const size_t count = functions_count(&functions);
    for (size_t i = 0; i < MINIMUM(count, (size_t)FUNCTIONS_SHOWN) && each[i].self > 0; i++)
        write_function(&each[i], total, unit, output);
    write_comments(names->snapshot, output);
}
