#include "daemon/output/functions.h"

#include "proto/merge.h"

#include <errno.h>
#include <math.h>
#include <string.h>

struct adder {
    const struct names *names;
    struct functions *functions;
    struct table seen;
    struct buffer
        last_samples;          /* size_t for each function: the last sample that had it, plus one */
    struct buffer first_lines; /* size_t for each location: where it begins in `lines` */
    struct buffer lines;       /* int32_t: the functions of each location, innermost first */
};

static void adder_free(struct adder *adder)
{
    table_free(&adder->seen);
    buffer_free(&adder->last_samples);
    buffer_free(&adder->first_lines);
    buffer_free(&adder->lines);
}

static int add_location(struct adder *adder, const struct location *location)
{
    const size_t first = BUFFER_COUNT(&adder->lines, int32_t);
    int error = buffer_append(&adder->first_lines, &first, sizeof first);
    for (uint32_t i = 0; error == 0 && i < location->symbol.count; i++) {
        const struct function blank = {.name = location->symbol.lines[i].name};
        const int32_t index = table_intern(&adder->seen, blank.name, strlen(blank.name) + 1);
        error = index < 0 ? index : buffer_append(&adder->lines, &index, sizeof index);
        if (error == 0 && (size_t)index == functions_count(adder->functions))
            error = buffer_append(&adder->functions->each, &blank, sizeof blank);
    }
    return error;
}

static void add_sample(struct adder *adder, size_t number, int32_t leaf, int64_t value)
{
    const struct names *const names = adder->names;
    struct function *const each = adder->functions->each.data;
    size_t *const last_samples = adder->last_samples.data;
    for (int32_t node = leaf; node >= 0; node = names_caller(names, node)) {
        const int32_t *const lines =
            (const int32_t *)adder->lines.data +
            ((const size_t *)adder->first_lines.data)[names_location_index(names, node)];
        if (node == leaf)
            each[lines[0]].self = value_sum(each[lines[0]].self, value);
        for (uint32_t i = 0; i < names_location(names, node)->symbol.count; i++) {
            if (last_samples[lines[i]] != number + 1)
                each[lines[i]].total = value_sum(each[lines[i]].total, value);
            last_samples[lines[i]] = number + 1;
        }
    }
}

static int compare_hottest_first(const void *left, const void *right)
{
    const struct function *const a = left, *const b = right;
    if (fabs((double)a->self) != fabs((double)b->self))
        return fabs((double)a->self) < fabs((double)b->self) ? 1 : -1;
    return a->total != b->total ? (a->total < b->total ? 1 : -1) : strcmp(a->name, b->name);
}

static void sort_and_drop_empty(struct functions *functions)
{
    struct function *const each = functions->each.data;
    size_t kept = 0;
    for (size_t i = 0; i < functions_count(functions); i++)
        if (each[i].self != 0 || each[i].total != 0)
            each[kept++] = each[i];
    functions->each.size = kept * sizeof *each;
    if (kept > 0)
        qsort(each, kept, sizeof *each, compare_hottest_first);
}

int functions_add_up(const struct names *names, const struct profile_type *type,
                     struct functions *functions)
{
    CLEANUP(adder_free) struct adder adder = {names, .functions = functions};
    for (size_t i = 0; i < BUFFER_COUNT(&names->locations, struct location); i++)
        if (add_location(&adder, (const struct location *)names->locations.data + i) < 0)
            return -ENOMEM;
    if (!buffer_extend(&adder.last_samples, functions_count(functions) * sizeof(size_t)))
        return -ENOMEM;
    const struct snapshot *const snapshot = names->snapshot;
    const struct snapshot_sample *const samples = snapshot->samples.data;
    struct value_reader reader = {.type = type, .period = snapshot->period};
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++) {
        int64_t values[SAMPLE_VALUES];
        value_reader_next(&reader, samples[i].values, values);
        for (int j = 0; j < type->value_count; j++)
            functions->sums[j] = value_sum(functions->sums[j], values[j]);
        functions->magnitude += fabs((double)values[type->default_value]);
        add_sample(&adder, i, samples[i].node, values[type->default_value]);
    }
    sort_and_drop_empty(functions);
    return 0;
}

void functions_free(struct functions *functions)
{
    buffer_free(&functions->each);
}
