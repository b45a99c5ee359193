/* Writes debug=1: equal stacks grouped as text, in the layouts that Go uses, so that people and
 * scripts that know those can read it. */
#include "proto/formats.h"
#include "proto/labels.h"
#include "proto/merge.h"

#include <errno.h>
#include <inttypes.h>

enum { MEMBER_LINES_MAX = 16 };

/* The samples that share a stack. */
struct group {
    const struct snapshot_sample *members;
    size_t count;
    int64_t weight;
    int64_t values[SAMPLE_VALUES];
};

void write_stack_lines(const struct names *names, int32_t leaf, const char *prefix,
                       struct output *output)
{
    for (int32_t node = leaf; node >= 0 && output->error == 0; node = names_caller(names, node)) {
        const struct location *const location = names_location(names, node);
        const struct module_info *const module =
            ((const struct mapping *)names->mappings.data)[location->mapping].module;
        for (uint32_t i = 0; i < location->symbol.count; i++) {
            const struct symbol_line *const line = &location->symbol.lines[i];
            output_format(output, "%s\t0x%" PRIx64 "\t", prefix, location->address);
            output_name(output, line->name, TEXT_LINE);
            output_string(output, i + 1 < location->symbol.count ? " (inlined)" : "");
            if (*line->file || module) {
                output_string(output, "\t");
                output_name(output, *line->file ? line->file : module->path, TEXT_LINE);
            }
            if (*line->file && line->line != 0)
                output_format(output, ":%" PRIu32, line->line);
            output_string(output, "\n");
        }
    }
}

void write_comment_lines(const struct snapshot *snapshot, struct output *output)
{
    for (const char *comment = NULL; (comment = next_comment(snapshot, comment));) {
        output_string(output, "# ");
        output_name(output, comment, TEXT_LINE);
        output_string(output, "\n");
    }
}

static int compare_stacks(const void *left, const void *right)
{
    const struct snapshot_sample *const a = left;
    const struct snapshot_sample *const b = right;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    return (a->values[0] < b->values[0]) - (a->values[0] > b->values[0]);
}

static int compare_weights(const void *left, const void *right)
{
    const struct group *const a = left;
    const struct group *const b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->members > b->members) - (a->members < b->members);
}

static void group_add(struct group *group, const struct snapshot_sample *sample,
                      const struct profile_type *type)
{
    group->count++;
    for (size_t i = 0; i < SAMPLE_VALUES; i++)
        group->values[i] = value_sum(group->values[i], sample->values[i]);
    group->weight = group->values[type->default_value];
}

static int make_groups(struct buffer *samples, const struct profile_type *type,
                       struct buffer *groups, struct group *total)
{
    struct snapshot_sample *const sorted = samples->data;
    const size_t count = BUFFER_COUNT(samples, struct snapshot_sample);
    if (count == 0)
        return 0;
    qsort(sorted, count, sizeof *sorted, compare_stacks);
    struct group *group = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!group || sorted[i].node != group->members->node) {
            group = buffer_extend(groups, sizeof *group);
            if (!group)
                return -ENOMEM;
            group->members = &sorted[i];
        }
        group_add(group, &sorted[i], type);
        group_add(total, &sorted[i], type);
    }
    qsort(groups->data, BUFFER_COUNT(groups, struct group), sizeof *group, compare_weights);
    return 0;
}

static void write_values(enum profile_kind kind, const int64_t *values, struct output *output)
{
    if (kind == PROFILE_HEAP)
        output_format(output, "%" PRId64 ": %" PRId64 " [%" PRId64 ": %" PRId64 "] @", values[2],
                      values[3], values[0], values[1]);
    else if (kind == PROFILE_MUTEX || kind == PROFILE_BLOCK)
        output_format(output, "%" PRId64 " %" PRId64 " @", values[1], values[0]);
    else
        output_format(output, "%" PRId64 " @", values[0]);
}

static void write_heading(const struct profile_type *type, const struct group *total,
                          struct output *output)
{
    if (type->kind == PROFILE_HEAP) {
        /* To pprof, "heapprofile" says that the values need no scaling for the sampling rate. */
        output_string(output, "heap profile: ");
        write_values(type->kind, total->values, output);
        output_string(output, " heapprofile\n");
    } else if (type->kind == PROFILE_MUTEX || type->kind == PROFILE_BLOCK) {
        output_format(output, "--- %s:\ncycles/second=1000000000\nsampling period=1\n",
                      type->kind == PROFILE_MUTEX ? "mutex" : "contention");
    } else {
        output_format(output, "%s profile: total %" PRId64 "\n", type->name, total->values[0]);
    }
}

/* Says which threads share a stack. */
static void write_members(const struct snapshot *snapshot, const struct group *group,
                          struct output *output)
{
    int64_t unlisted = group->values[0];
    for (size_t i = 0; i < MINIMUM(group->count, MEMBER_LINES_MAX); i++) {
        const struct snapshot_sample *const sample = &group->members[i];
        unlisted -= sample->values[0];
        output_format(output, "# %" PRId64 " named \"", sample->values[0]);
        output_name(output, snapshot_text(snapshot, sample->thread), TEXT_LINE);
        output_format(output, "\", pid=%" PRId32, sample->pid);
        struct label label;
        for (const char *rest = snapshot_text(snapshot, sample->labels);
             label_next(&rest, &label);) {
            output_string(output, ", ");
            output_text(output, label.key, label.key_size, TEXT_LINE);
            output_string(output, "=");
            output_text(output, label.value, label.value_size, TEXT_LINE);
        }
        output_string(output, "\n");
    }
    if (unlisted > 0)
        output_format(output, "# %" PRId64 " more\n", unlisted);
}

void write_grouped(const struct names *names, const struct profile_type *type,
                   struct output *output)
{
    const struct snapshot *const snapshot = names->snapshot;
    CLEANUP(buffer_free) struct buffer samples = {0};
    CLEANUP(buffer_free) struct buffer groups = {0};
    struct group total = {0};
    if (buffer_append(&samples, snapshot->samples.data, snapshot->samples.size) < 0 ||
        make_groups(&samples, type, &groups, &total) < 0) {
        output->error = -ENOMEM;
        return;
    }
    write_heading(type, &total, output);
    write_comment_lines(snapshot, output);
    for (size_t i = 0; i < BUFFER_COUNT(&groups, struct group) && output->error == 0; i++) {
        const struct group *const group = (const struct group *)groups.data + i;
        write_values(type->kind, group->values, output);
        for (int32_t node = group->members->node; node >= 0; node = names_caller(names, node))
            output_format(output, " 0x%" PRIx64, names_location(names, node)->address);
        output_string(output, "\n");
        if (type->kind == PROFILE_THREADS)
            write_members(snapshot, group, output);
        write_stack_lines(names, group->members->node, "#", output);
        output_string(output, "\n");
    }
}
