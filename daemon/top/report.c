#include "daemon/top/report.h"

#include "collector/base/clock.h"
#include "collector/base/instant.h"
#include "daemon/disk/services.h"
#include "daemon/output/summary.h"
#include "proto/formats.h"

/* So that a growth of exactly the limit is not above it by a rounding error. */
#define ROUNDING 1e-12

static const char *unit_of(const struct source *source)
{
    return source->type.values[source->type.default_value].unit;
}

void report_heading(const struct source *source, const char *prefix, struct output *output)
{
    const struct profile_type *const type = &source->type;
    const struct snapshot *const snapshot = &source->merged;
    const char *const unit = unit_of(source);
    char amount[AMOUNT_MAX], time[INSTANT_TEXT_MAX];
    output_format(output, "%s%s", prefix,
                  amount_format(source->functions.sums[type->default_value], unit, amount));
    if (!strchr(amount, ' ') && strcmp(unit, "count") != 0) {
        output_string(output, " ");
        output_name(output, unit, TEXT_LINE);
    }
    output_string(output, " of ");
    output_name(output, type->values[type->default_value].type, TEXT_LINE);
    if (snapshot->duration_ns > 0)
        output_format(output, " in %s",
                      amount_format(snapshot->duration_ns, "nanoseconds", amount));
    if (snapshot->time_unix_ns > 0)
        output_format(output, ", %s %s", snapshot->duration_ns > 0 ? "from" : "at",
                      instant_format(snapshot->time_unix_ns, time));
    output_string(output, "\n");
    for (const char *comment = NULL; (comment = next_comment(snapshot, comment));) {
        output_format(output, "%s# ", prefix);
        output_name(output, comment, TEXT_LINE);
        output_string(output, "\n");
    }
}

static void write_name(const char *name, struct output *output)
{
    output_string(output, "  ");
    output_name(output, name, TEXT_LINE);
    output_string(output, "\n");
}

static void write_rest(size_t count, size_t rows_max, struct output *output)
{
    if (count > rows_max)
        output_format(output, "and %zu more, which a pipe or a file gets too\n", count - rows_max);
}

static void write_value(const struct source *source, int64_t value, struct output *output)
{
    char amount[AMOUNT_MAX];
    output_format(output, " %11s %6.1f%%", amount_format(value, unit_of(source), amount),
                  100 * functions_share(&source->functions, value));
}

void report_functions(const struct source *source, size_t rows_max, struct output *output)
{
    const struct function *const each = source->functions.each.data;
    const size_t count = functions_count(&source->functions);
    if (count == 0)
        output_string(output, "\nThe profile has no samples.\n");
    else
        output_format(output, "\n %11s %7s %11s %7s  FUNCTION\n", "SELF", "SELF%", "TOTAL",
                      "TOTAL%");
    for (size_t i = 0; i < MINIMUM(count, rows_max); i++) {
        write_value(source, each[i].self, output);
        write_value(source, each[i].total, output);
        write_name(each[i].name, output);
    }
    write_rest(count, rows_max, output);
}

static void write_change(const struct source *source, const struct share_change *change,
                         struct output *output)
{
    char amount[AMOUNT_MAX + 1] = "+";
    amount_format(change->amount, unit_of(source), amount + (change->amount > 0));
    output_format(output, " %11s %6.1f%% %+6.1f%%%c", amount, 100 * change->after,
                  100 * growth_of(change), change->is_significant ? '*' : ' ');
}

void report_changes(const struct source *source, const struct buffer *changes, size_t rows_max,
                    struct output *output)
{
    const struct change *const each = changes->data;
    const size_t count = BUFFER_COUNT(changes, struct change);
    if (count == 0) {
        output_string(output, "\nNothing changed.\n");
        return;
    }
    output_format(output, "\n %11s %7s %7s  %11s %7s %7s   FUNCTION\n", "SELF", "SELF%", "CHANGE",
                  "TOTAL", "TOTAL%", "CHANGE");
    for (size_t i = 0; i < MINIMUM(count, rows_max); i++) {
        write_change(source, &each[i].self, output);
        write_change(source, &each[i].total, output);
        write_name(each[i].name, output);
    }
    write_rest(count, rows_max, output);
    output_string(output, "* marks a change of share that is beyond sampling error.\n");
}

/* Such as [unsampled], which says more of the machine than of the program. */
static bool is_in_brackets(const char *name)
{
    return name[0] == '[' && name[strlen(name) - 1] == ']';
}

bool report_growth(const struct buffer *changes, double limit, struct output *output)
{
    const struct change *const each = changes->data;
    size_t grown = 0, doubtful = 0;
    for (size_t i = 0; i < BUFFER_COUNT(changes, struct change); i++) {
        const bool self_is_over = growth_of(&each[i].self) > limit + ROUNDING;
        const bool total_is_over = growth_of(&each[i].total) > limit + ROUNDING;
        if (is_in_brackets(each[i].name) || (!self_is_over && !total_is_over))
            continue;
        const bool by_self = self_is_over && each[i].self.is_significant;
        if (!by_self && !(total_is_over && each[i].total.is_significant)) {
            doubtful++;
            continue;
        }
        const struct share_change *const share = by_self ? &each[i].self : &each[i].total;
        grown++;
        output_string(output, "pprofd: ");
        output_name(output, each[i].name, TEXT_LINE);
        output_format(output, " grew from %.1f%% to %.1f%% (%s), by more than %g%%\n",
                      100 * share->before, 100 * share->after, by_self ? "self" : "total",
                      100 * limit);
    }
    if (grown == 0 && doubtful == 0)
        output_format(output, "pprofd: no function's share grew by more than %g%%\n", 100 * limit);
    else if (grown == 0)
        output_format(output,
                      "pprofd: the share of %zu function%s grew by more than %g%%, but within "
                      "sampling error; longer profiles would tell\n",
                      doubtful, doubtful == 1 ? "" : "s", 100 * limit);
    return grown > 0;
}
