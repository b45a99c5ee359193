/* Runs the steps from snapshot to answer. A profile's size is known only once it is written, so
 * one that comes out too large is fitted to a smaller budget and written again. */
#include "proto/render.h"

#include "proto/debug_files.h"
#include "proto/formats.h"
#include "proto/merge.h"

#include <errno.h>

enum {
    /* Each further try aims this many percent below the limit. */
    RETRY_MARGIN_PERCENT = 8,
    /* A guess, which only spares writing what is far too large. */
    TEXT_BYTES_PER_FRAME = 16,
};

static struct merge_rules rules_for(const struct render_options *options)
{
    const struct profile_type *const type = options->type;
    const int stored = type->windowed ? 1 : type->value_count;
    struct merge_rules rules = {.value_count = stored, .trace = options->trace};
    if (options->format == FORMAT_THREAD_DUMP) {
        rules.labels = rules.key = true;
        rules.value_count = SAMPLE_VALUES;
    } else if (options->format == FORMAT_GROUPED) {
        rules.labels = type->kind == PROFILE_THREADS;
    } else if (format_is_binary(options->format)) {
        rules.labels = true;
        rules.key = type->kind == PROFILE_HEAP;
    }
    return rules;
}

static void write_format(const struct render_job *job, const struct names *names,
                         struct output *output)
{
    const struct render_options *const options = &job->options;
    switch (options->format) {
    case FORMAT_PPROF:
        write_pprof(names, options->type, output);
        break;
    case FORMAT_OTLP:
        write_otlp(names, options->type, job->origin, output);
        break;
    case FORMAT_FOLDED:
        write_folded(names, options->type, options->value_index, output);
        break;
    case FORMAT_GROUPED:
        write_grouped(names, options->type, output);
        break;
    case FORMAT_THREAD_DUMP:
        write_thread_dump(names, output);
        break;
    }
}

/* Replaces the rendering's output, and leaves the snapshot as it was. */
static int name_and_write(const struct render_job *job, struct snapshot *snapshot,
                          struct rendering *rendering)
{
    output_free(&rendering->output);
    CLEANUP(names_free) struct names names = {.known = job->snapshot->names};
    if (names_collect(&names, snapshot) < 0)
        return -ENOMEM;
    names_resolve(&names, job->symbolizer, job->deadline_ns, INT64_MAX);
    const size_t comments_size = snapshot->comments.size;
    if (job->symbolizer &&
        debug_files_complete(&names, job->symbolizer, job->deadline_ns, snapshot) < 0)
        return -ENOMEM;
    rendering->hurried = names.shortfalls[SHORTFALL_NO_TIME] > 0;
    if (names_explain_shortfalls(&names, snapshot) < 0)
        return -ENOMEM;
    write_format(job, &names, &rendering->output);
    snapshot->comments.size = comments_size;
    return rendering->output.error;
}

static int write_fitted(const struct render_job *job, struct snapshot *whole,
                        struct rendering *rendering)
{
    const bool text = !format_is_binary(job->options.format);
    const size_t limit = text ? FITTED_TEXT_BYTES_MAX : FITTED_PPROF_BYTES_MAX;
    struct fit_budget budget = {FITTED_SAMPLES_MAX, text ? limit / TEXT_BYTES_PER_FRAME : limit};
    for (;;) {
        CLEANUP(snapshot_free) struct snapshot fitted = {0};
        int result = snapshot_fit(whole, budget, job->plan, &fitted);
        if (result < 0)
            return result;
        rendering->fitted = result > 0;
        struct snapshot *const shown = rendering->fitted ? &fitted : whole;
        result = name_and_write(job, shown, rendering);
        const size_t size = result == -EFBIG ? OUTPUT_BYTES_MAX : rendering->output.bytes.size;
        if (result == -ENOMEM || size <= limit || budget.samples == 0)
            return result;
        const size_t count = BUFFER_COUNT(&shown->samples, struct snapshot_sample);
        const uint64_t fitting = (uint64_t)MINIMUM(count, budget.samples) * limit / size;
        budget.samples = (size_t)(fitting * (100 - RETRY_MARGIN_PERCENT) / 100);
        fit_plan_free(job->plan);
    }
}

static int write_dump_without_stacks(struct snapshot *whole, struct output *output)
{
    struct snapshot_sample *const samples = whole->samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&whole->samples, struct snapshot_sample); i++)
        samples[i].node = -1;
    write_thread_dump(&(const struct names){.snapshot = whole}, output);
    return output->error;
}

int render_profile(const struct render_job *job, struct rendering *rendering)
{
    const struct render_options *const options = &job->options;
    CLEANUP(snapshot_free) struct snapshot whole = {0};
    int result = snapshot_merge(job->snapshot, job->baseline, rules_for(options), &whole);
    if (result < 0)
        return result;
    if (span_filter_is_on(&options->trace) && whole.samples.size == 0 &&
        snapshot_add_comment(&whole, "no sample of that time has that trace or span; one that is "
                                     "short can fall between two samples") < 0)
        return -ENOMEM;
    if (options->format == FORMAT_THREAD_DUMP && options->omits_stacks)
        return write_dump_without_stacks(&whole, &rendering->output);
    if (job->symbolizer) {
        symbolizer_check_cache(job->symbolizer);
        debug_files_drop_comments(&whole);
    }
    /* Fitting drops labels, and only a label tells a base's samples from the others. */
    const bool needs_labels = format_is_binary(options->format) && options->type->has_diff_base;
    result = options->full || needs_labels || options->format == FORMAT_THREAD_DUMP
                 ? name_and_write(job, &whole, rendering)
                 : write_fitted(job, &whole, rendering);
    if (result < 0 || options->format != FORMAT_PPROF)
        return result;
    return output_compress(&rendering->output);
}
