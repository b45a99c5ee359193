/* Every node and every sample is an item with a weight: a sample's is its largest share of any
 * value's total, and a node's is the sum of the samples below it. Items are ranked by weight, which
 * puts callers before callees, and the longest run of ranks that fits is kept. */
#include "proto/fit.h"

#include "proto/labels.h"
#include "proto/merge.h"

#include <errno.h>
#include <string.h>

enum {
    /* Each round of coarsening leaves at most this many label sets as they are. */
    LABEL_SETS_KEPT = 32,
    /* A plan leaves a quarter of the budget for stacks that are yet to come. */
    PLAN_ROOM_DIVISOR = 4,
    /* A plan admits what has become this many times heavier than the heaviest item it left out. */
    PROMOTION_FACTOR = 8,
    /* The search for the cut stops within 1/64 of it. */
    SEARCH_PRECISION = 64,
};
#define PROMOTED_WEIGHT_MIN 0.001

enum coarsening { DROP_PID, DROP_THREAD, DROP_LABELS, COARSENING_COUNT };

struct label_set {
    int32_t pid;
    uint32_t thread;
    uint32_t labels;
};

struct item {
    double weight;
    uint64_t identity; /* the same in every snapshot */
    uint32_t rank;
    union {
        struct {
            uint32_t depth;
            int32_t kept_caller; /* itself, or the deepest kept node above it */
        };
        struct label_set coarse; /* what a sample has if it is not kept whole */
    };
};

struct fitter {
    const struct snapshot *whole;
    const struct snapshot_node *nodes;
    const struct snapshot_sample *samples;
    size_t node_count;
    size_t sample_count;
    struct fit_plan *plan;
    struct buffer items; /* the nodes, then the samples */
    struct item *node_items;
    struct item *sample_items;
    uint32_t other_threads; /* in the fitted snapshot's text */
    uint32_t folded_frame;
    struct table seen;
};

static void fitter_free(struct fitter *fitter)
{
    buffer_free(&fitter->items);
    table_free(&fitter->seen);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    return hash_word(hash_word(hash + 1) ^ word);
}

static uint64_t text_identity(const struct snapshot *snapshot, uint64_t offset)
{
    const char *const text = snapshot_text(snapshot, offset);
    return hash_bytes(text, strlen(text));
}

static uint64_t frame_identity(const struct snapshot *snapshot, frame_t frame)
{
    const struct module_info *const modules = snapshot->modules.data;
    if (frame_module(frame) == FRAME_MARKER)
        return frame;
    if (frame_module(frame) == FRAME_TEXT)
        return text_identity(snapshot, frame_offset(frame));
    return mix(modules[frame_module(frame) - FRAME_FIRST_MODULE].serial, frame_offset(frame));
}

static uint64_t label_set_identity(const struct snapshot *snapshot, struct label_set set)
{
    return mix(mix((uint64_t)set.pid, text_identity(snapshot, set.thread)),
               text_identity(snapshot, set.labels));
}

static struct label_set label_set_of(const struct snapshot_sample *sample)
{
    return (struct label_set){sample->pid, sample->thread, sample->labels};
}

static int describe_items(struct fitter *fitter)
{
    const size_t count = fitter->node_count + fitter->sample_count;
    fitter->node_items = buffer_extend(&fitter->items, count * sizeof(struct item));
    if (!fitter->node_items)
        return -ENOMEM;
    fitter->sample_items = fitter->node_items + fitter->node_count;
    for (size_t i = 0; i < fitter->node_count; i++) {
        const struct snapshot_node *const node = &fitter->nodes[i];
        const struct item caller =
            node->caller >= 0 ? fitter->node_items[node->caller] : (struct item){0};
        fitter->node_items[i].depth = caller.depth + 1;
        fitter->node_items[i].identity =
            mix(caller.identity, frame_identity(fitter->whole, node->frame));
    }
    return 0;
}

static double magnitude(int64_t value)
{
    return value < 0 ? -(double)value : (double)value;
}

static void weigh_items(struct fitter *fitter)
{
    double totals[SAMPLE_VALUES] = {0};
    for (size_t i = 0; i < fitter->sample_count; i++)
        for (size_t value = 0; value < SAMPLE_VALUES; value++)
            totals[value] += magnitude(fitter->samples[i].values[value]);
    for (size_t i = 0; i < fitter->sample_count; i++) {
        const struct snapshot_sample *const sample = &fitter->samples[i];
        struct item *const item = &fitter->sample_items[i];
        struct item *const node = &fitter->node_items[sample->node];
        for (size_t value = 0; value < SAMPLE_VALUES; value++) {
            const double share = magnitude(sample->values[value]) / MAXIMUM(totals[value], 1);
            item->weight = MAXIMUM(item->weight, share);
        }
        item->identity = mix(mix(node->identity, sample->key),
                             label_set_identity(fitter->whole, label_set_of(sample)));
        node->weight += item->weight;
    }
    for (size_t i = fitter->node_count; i-- > 0;)
        if (fitter->nodes[i].caller >= 0)
            fitter->node_items[fitter->nodes[i].caller].weight += fitter->node_items[i].weight;
}

static int remember(struct fit_plan *plan, uint64_t identity)
{
    return plan && table_intern(&plan->kept, &identity, sizeof identity) < 0 ? -ENOMEM : 0;
}

static bool remembered(const struct fit_plan *plan, uint64_t identity)
{
    return table_find(&plan->kept, &identity, sizeof identity) >= 0;
}

/* Numbers the label sets of the listed samples in `seen`, and adds up the weight of each. */
static int weigh_label_sets(struct fitter *fitter, const struct buffer *listed,
                            struct buffer *weights, double *total)
{
    table_clear(&fitter->seen);
    for (size_t i = 0; i < BUFFER_COUNT(listed, uint32_t); i++) {
        const struct item *const item = &fitter->sample_items[((uint32_t *)listed->data)[i]];
        const int32_t set = table_intern(&fitter->seen, &item->coarse, sizeof item->coarse);
        if (set < 0 || ((size_t)set == BUFFER_COUNT(weights, double) &&
                        !buffer_extend(weights, sizeof(double))))
            return -ENOMEM;
        ((double *)weights->data)[set] += item->weight;
        *total += item->weight;
    }
    return 0;
}

/* Where the listed samples have many label sets, takes one thing from all but the heaviest sets.
 * Only the samples that lost it stay listed. */
static int coarsen(struct fitter *fitter, enum coarsening step, struct buffer *listed)
{
    CLEANUP(buffer_free) struct buffer weights = {0};
    double total = 0;
    if (weigh_label_sets(fitter, listed, &weights, &total) < 0)
        return -ENOMEM;
    const bool few = table_count(&fitter->seen) <= LABEL_SETS_KEPT;
    const bool planned = fitter->plan && fitter->plan->held;
    uint32_t *const indices = listed->data;
    size_t still_listed = 0;
    for (size_t i = 0; i < BUFFER_COUNT(listed, uint32_t); i++) {
        struct label_set *const set = &fitter->sample_items[indices[i]].coarse;
        const double weight = ((double *)weights.data)[table_find(&fitter->seen, set, sizeof *set)];
        const uint64_t identity = mix(step, label_set_identity(fitter->whole, *set));
        if (planned ? remembered(fitter->plan, identity)
                    : few || weight * LABEL_SETS_KEPT >= total) {
            if (remember(fitter->plan, identity) < 0)
                return -ENOMEM;
            continue;
        }
        set->pid = 0;
        set->thread = step >= DROP_THREAD ? fitter->other_threads : set->thread;
        set->labels = step >= DROP_LABELS ? 0 : set->labels;
        indices[still_listed++] = indices[i];
    }
    listed->size = still_listed * sizeof *indices;
    return 0;
}

/* Spans never repeat, so they go before any other label. What is left of equal texts gets one
 * offset. */
static int drop_spans(struct fitter *fitter)
{
    CLEANUP(buffer_free) struct buffer offsets = {0};
    table_clear(&fitter->seen);
    for (size_t i = 0; i < fitter->sample_count; i++) {
        uint32_t *const labels = &fitter->sample_items[i].coarse.labels;
        *labels += (uint32_t)labels_span_length(snapshot_text(fitter->whole, *labels));
        const char *const rest = snapshot_text(fitter->whole, *labels);
        const int32_t number = table_intern(&fitter->seen, rest, strlen(rest) + 1);
        if (number >= 0 && (size_t)number < BUFFER_COUNT(&offsets, uint32_t))
            *labels = ((const uint32_t *)offsets.data)[number];
        else if (number < 0 || buffer_append(&offsets, labels, sizeof *labels) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int choose_coarse_labels(struct fitter *fitter)
{
    CLEANUP(buffer_free) struct buffer listed = {0};
    uint32_t *const indices = buffer_extend(&listed, fitter->sample_count * sizeof *indices);
    if (!indices)
        return -ENOMEM;
    bool one_process = true;
    for (uint32_t i = 0; i < fitter->sample_count; i++) {
        indices[i] = i;
        fitter->sample_items[i].coarse = label_set_of(&fitter->samples[i]);
        one_process &= fitter->samples[i].pid == fitter->samples[0].pid;
    }
    if (drop_spans(fitter) < 0)
        return -ENOMEM;
    for (enum coarsening step = DROP_PID; step < COARSENING_COUNT; step++)
        if (coarsen(fitter, step, &listed) < 0)
            return -ENOMEM;
    /* A lone pid costs nothing. Under a plan it could not be kept once a second one came. */
    if (one_process && !fitter->plan)
        for (size_t i = 0; i < fitter->sample_count; i++)
            fitter->sample_items[i].coarse.pid = fitter->samples[i].pid;
    return 0;
}

/* Keeps the nodes that rank before `cut`. */
static void cut_nodes(struct fitter *fitter, size_t cut)
{
    for (size_t i = 0; i < fitter->node_count; i++) {
        const int32_t caller = fitter->nodes[i].caller;
        const int32_t above = caller >= 0 ? fitter->node_items[caller].kept_caller : caller;
        const bool kept = fitter->node_items[i].rank < cut && above == caller;
        fitter->node_items[i].kept_caller = kept ? (int32_t)i : above;
    }
}

/* What a sample becomes. Nodes from `node_count` on stand for "[folded]": first the one with no
 * caller, then the one under each node. */
static struct snapshot_sample cut_sample(const struct fitter *fitter, size_t index, size_t cut)
{
    struct snapshot_sample sample = fitter->samples[index];
    const struct item *const item = &fitter->sample_items[index];
    const int32_t kept = fitter->node_items[sample.node].kept_caller;
    if (kept == sample.node && item->rank < cut)
        return sample;
    sample.node = kept == sample.node ? kept : (int32_t)fitter->node_count + 1 + kept;
    sample.pid = item->coarse.pid;
    sample.thread = item->coarse.thread;
    sample.labels = item->coarse.labels;
    sample.key = 0;
    return sample;
}

/* 1 if the cut fits, 0 if not. */
static int try_cut(struct fitter *fitter, size_t cut, struct fit_budget budget)
{
    cut_nodes(fitter, cut);
    table_clear(&fitter->seen);
    size_t frames = 0;
    for (size_t i = 0; i < fitter->sample_count; i++) {
        const struct snapshot_sample sample = cut_sample(fitter, i, cut);
        const size_t count = table_count(&fitter->seen);
        if (table_intern(&fitter->seen, &sample, offsetof(struct snapshot_sample, values)) < 0)
            return -ENOMEM;
        if (table_count(&fitter->seen) == count)
            continue;
        const int32_t kept = fitter->node_items[fitter->samples[i].node].kept_caller;
        frames += (kept >= 0 ? fitter->node_items[kept].depth : 0) + (kept != sample.node);
        if (count == budget.samples || frames > budget.frames)
            return 0;
    }
    return 1;
}

struct ranked {
    double weight;
    uint32_t index;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *const a = left;
    const struct ranked *const b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static int rank_by_weight(struct fitter *fitter)
{
    const size_t count = BUFFER_COUNT(&fitter->items, struct item);
    CLEANUP(buffer_free) struct buffer storage = {0};
    struct ranked *const order = buffer_extend(&storage, count * sizeof *order);
    if (!order)
        return -ENOMEM;
    for (uint32_t i = 0; i < count; i++)
        order[i] = (struct ranked){fitter->node_items[i].weight, i};
    qsort(order, count, sizeof *order, compare_ranked);
    for (uint32_t rank = 0; rank < count; rank++)
        fitter->node_items[order[rank].index].rank = rank;
    return 0;
}

static int search_cut(struct fitter *fitter, struct fit_budget budget, size_t *cut)
{
    if (choose_coarse_labels(fitter) < 0 || rank_by_weight(fitter) < 0)
        return -ENOMEM;
    size_t fits = 0;
    size_t too_many = BUFFER_COUNT(&fitter->items, struct item);
    while (too_many - fits > 1 + fits / SEARCH_PRECISION) {
        const size_t middle = fits + (too_many - fits) / 2;
        const int result = try_cut(fitter, middle, budget);
        if (result < 0)
            return result;
        *(result ? &fits : &too_many) = middle;
    }
    *cut = fits;
    return 0;
}

static int make_plan(struct fitter *fitter, struct fit_budget budget, size_t *cut)
{
    struct fit_plan *const plan = fitter->plan;
    fit_plan_free(plan);
    budget.samples -= budget.samples / PLAN_ROOM_DIVISOR;
    budget.frames -= budget.frames / PLAN_ROOM_DIVISOR;
    if (search_cut(fitter, budget, cut) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < BUFFER_COUNT(&fitter->items, struct item); i++) {
        const struct item *const item = &fitter->node_items[i];
        if (item->rank == *cut)
            plan->promoted_weight = MAXIMUM(item->weight * PROMOTION_FACTOR, PROMOTED_WEIGHT_MIN);
        if (item->rank < *cut && remember(plan, item->identity) < 0)
            return -ENOMEM;
    }
    plan->held = true;
    return 0;
}

/* Ranks what the plan keeps 0, and the rest 1. Returns whether that fits. */
static int follow_plan(struct fitter *fitter, struct fit_budget budget)
{
    struct fit_plan *const plan = fitter->plan;
    for (size_t i = 0; i < BUFFER_COUNT(&fitter->items, struct item); i++) {
        struct item *const item = &fitter->node_items[i];
        if (item->weight >= plan->promoted_weight && remember(plan, item->identity) < 0)
            return -ENOMEM;
        item->rank = remembered(plan, item->identity) ? 0 : 1;
    }
    return choose_coarse_labels(fitter) < 0 ? -ENOMEM : try_cut(fitter, 1, budget);
}

static int choose_cut(struct fitter *fitter, struct fit_budget budget, size_t *cut)
{
    if (!fitter->plan)
        return search_cut(fitter, budget, cut);
    *cut = 1;
    const int fits = fitter->plan->held ? follow_plan(fitter, budget) : 0;
    return fits == 0 ? make_plan(fitter, budget, cut) : MINIMUM(fits, 0);
}

/* Gives each "[folded]" that a sample ends in a real node. */
static int add_folded_nodes(struct fitter *fitter, struct snapshot *fitted)
{
    table_clear(&fitter->seen);
    struct snapshot_sample *const samples = fitted->samples.data;
    const int32_t first = (int32_t)fitter->node_count;
    for (size_t i = 0; i < BUFFER_COUNT(&fitted->samples, struct snapshot_sample); i++) {
        if (samples[i].node < first)
            continue;
        const int32_t caller = samples[i].node - first - 1;
        const size_t count = table_count(&fitter->seen);
        const int32_t number = table_intern(&fitter->seen, &caller, sizeof caller);
        const frame_t frame = frame_make(FRAME_TEXT, fitter->folded_frame);
        if (number < 0 || ((size_t)number == count && snapshot_add_node(fitted, frame, caller) < 0))
            return -ENOMEM;
        samples[i].node = first + number;
    }
    return 0;
}

static int apply_cut(struct fitter *fitter, size_t cut, struct snapshot *fitted)
{
    cut_nodes(fitter, cut);
    table_clear(&fitter->seen);
    size_t folded = 0;
    size_t relabelled = 0;
    for (size_t i = 0; i < fitter->sample_count; i++) {
        const struct snapshot_sample *const original = &fitter->samples[i];
        const struct snapshot_sample sample = cut_sample(fitter, i, cut);
        folded += sample.node != original->node;
        relabelled += sample.pid != original->pid || sample.thread != original->thread ||
                      sample.labels != original->labels || sample.key != original->key;
        if (samples_accumulate(&fitted->samples, &fitter->seen, &sample) < 0)
            return -ENOMEM;
    }
    if (add_folded_nodes(fitter, fitted) < 0 ||
        snapshot_add_comment(fitted,
                             "This profile was too large, so the lightest of its %zu samples were "
                             "merged: %zu were folded into their callers, as [folded], and %zu "
                             "lost labels. Totals are exact. Add full=1 to get everything.",
                             fitter->sample_count, folded, relabelled) < 0)
        return -ENOMEM;
    return 1;
}

static int copy_all_but_samples(struct fitter *fitter, struct snapshot *fitted)
{
    const struct snapshot *const whole = fitter->whole;
    *fitted = (struct snapshot){.kind = whole->kind,
                                .time_unix_ns = whole->time_unix_ns,
                                .duration_ns = whole->duration_ns,
                                .period = whole->period};
    if (buffer_append(&fitted->nodes, whole->nodes.data, whole->nodes.size) < 0 ||
        buffer_append(&fitted->modules, whole->modules.data, whole->modules.size) < 0 ||
        buffer_append(&fitted->text, whole->text.data, whole->text.size) < 0 ||
        buffer_append(&fitted->comments, whole->comments.data, whole->comments.size) < 0)
        return -ENOMEM;
    const int32_t other_threads = snapshot_add_text(fitted, "[other]");
    const int32_t folded_frame = snapshot_add_text(fitted, "[folded]");
    fitter->other_threads = (uint32_t)other_threads;
    fitter->folded_frame = (uint32_t)folded_frame;
    return other_threads < 0 || folded_frame < 0 ? -ENOMEM : 0;
}

static bool fits_whole(const struct fitter *fitter, struct fit_budget budget)
{
    if (fitter->sample_count > budget.samples)
        return false;
    size_t frames = 0;
    for (size_t i = 0; i < fitter->sample_count && frames <= budget.frames; i++)
        for (int32_t node = fitter->samples[i].node; node >= 0; node = fitter->nodes[node].caller)
            frames++;
    return frames <= budget.frames;
}

int snapshot_fit(const struct snapshot *whole, struct fit_budget budget, struct fit_plan *plan,
                 struct snapshot *fitted)
{
    CLEANUP(fitter_free)
    struct fitter fitter = {.whole = whole,
                            .nodes = whole->nodes.data,
                            .samples = whole->samples.data,
                            .node_count = BUFFER_COUNT(&whole->nodes, struct snapshot_node),
                            .sample_count = BUFFER_COUNT(&whole->samples, struct snapshot_sample),
                            .plan = plan};
    if (fitter.sample_count == 0 || (!(plan && plan->held) && fits_whole(&fitter, budget)))
        return 0;
    if (copy_all_but_samples(&fitter, fitted) < 0 || describe_items(&fitter) < 0)
        return -ENOMEM;
    weigh_items(&fitter);
    size_t cut = 0;
    return choose_cut(&fitter, budget, &cut) < 0 ? -ENOMEM : apply_cut(&fitter, cut, fitted);
}

void fit_plan_free(struct fit_plan *plan)
{
    if (!plan)
        return;
    table_free(&plan->kept);
    *plan = (struct fit_plan){0};
}
