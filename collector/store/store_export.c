/* Copies the part of the store that a tally, or some news, refers to into a snapshot. */
#include "collector/store/store.h"

#include <errno.h>
#include <string.h>

/* Each table holds a place in the snapshot plus one, or 0 for what has not been copied. */
struct places {
    int32_t modules[MODULES_MAX];
    int32_t texts[TEXTS_MAX];
    int32_t labels[TEXTS_MAX];
    int32_t threads[TEXTS_MAX]; /* without the one; valid where `labels` is set */
    int32_t nodes[CALL_TREE_NODES_MAX];
    uint64_t tallied[CALL_TREE_NODES_MAX / 64]; /* a bit for each node that is to be a sample */
};

struct export_state {
    const struct store *store;
    struct snapshot *snapshot;
    struct places *places;
    pid_t pid;
    bool failed;
    bool overflowed;
};

static int32_t checked(struct export_state *state, int32_t result)
{
    state->failed |= result < 0;
    return MAXIMUM(result, 0);
}

static uint32_t export_module(struct export_state *state, uint32_t number)
{
    int32_t *const place = &state->places->modules[number];
    if (*place == 0)
        *place =
            1 + checked(state, snapshot_add_module(state->snapshot,
                                                   &state->store->modules->table[number].info));
    return (uint32_t)(FRAME_FIRST_MODULE + *place - 1);
}

static frame_t export_frame(struct export_state *state, frame_t frame)
{
    if (frame_module(frame) == FRAME_MARKER)
        return frame;
    if (frame_module(frame) != FRAME_TEXT)
        return frame_make(export_module(state, frame_module(frame)), frame_offset(frame));
    int32_t *const place = &state->places->texts[frame_offset(frame)];
    if (*place == 0)
        *place =
            1 + checked(state, snapshot_add_text(state->snapshot,
                                                 text_table_get(&state->store->texts,
                                                                (uint32_t)frame_offset(frame))));
    return frame_make(FRAME_TEXT, (uint64_t)*place - 1);
}

static int32_t export_stack(struct export_state *state, uint32_t leaf)
{
    const struct call_node *const nodes = state->store->tree.nodes;
    int32_t *const places = state->places->nodes;
    uint32_t missing[SAMPLE_FRAMES_MAX + 1];
    size_t count = 0;
    for (uint32_t node = leaf; node != CALL_TREE_ROOT && places[node] == 0;
         node = nodes[node].caller)
        missing[count++] = node;
    while (count > 0) {
        const uint32_t node = missing[--count];
        places[node] = 1 + checked(state, snapshot_add_node(state->snapshot,
                                                            export_frame(state, nodes[node].frame),
                                                            places[nodes[node].caller] - 1));
    }
    return places[leaf] - 1;
}

static void export_context(struct export_state *state, uint32_t number,
                           struct snapshot_sample *sample)
{
    struct places *const places = state->places;
    if (places->labels[number] == 0) {
        const char *const text = text_table_get(&state->store->texts, number);
        const size_t length = strcspn(text, "\n");
        char thread[THREAD_NAME_MAX] = "";
        memcpy(thread, text, MINIMUM(length, sizeof thread - 1));
        places->threads[number] = checked(state, snapshot_add_text(state->snapshot, thread));
        places->labels[number] =
            1 +
            checked(state, snapshot_add_text(state->snapshot, text + length + (text[length] != 0)));
    }
    sample->thread = (uint32_t)places->threads[number];
    sample->labels = (uint32_t)places->labels[number] - 1;
}

/* Returns whether any sum is not zero. */
static bool add_values(struct snapshot_sample *sample, const int64_t *values, const int64_t *more,
                       enum profile_kind kind)
{
    bool any = false;
    for (size_t i = 0; i < tally_value_count(kind); i++) {
        sample->values[i] = (int64_t)((uint64_t)values[i] + (uint64_t)more[i]);
        any |= sample->values[i] != 0;
    }
    return any;
}

static const int64_t *values_in(const struct tally *tally, uint32_t node)
{
    static const int64_t nothing[SAMPLE_VALUES];
    const struct tally_entry *const entry = tally_find(tally, node);
    return entry ? entry->values : nothing;
}

/* All but its values. */
static void export_node(struct export_state *state, uint32_t node, bool with_stack,
                        struct snapshot_sample *sample)
{
    const struct call_node *const nodes = state->store->tree.nodes;
    export_context(state, frame_offset(nodes[node].frame) & ((1U << CONTEXT_TEXT_BITS) - 1),
                   sample);
    sample->pid = store_node_pid(state->store, node);
    uint32_t leaf = nodes[node].caller;
    if (frame_module(nodes[leaf].frame) == FRAME_KEY) {
        sample->key = frame_offset(nodes[leaf].frame);
        leaf = nodes[leaf].caller;
    }
    state->overflowed |= nodes[leaf].frame == frame_marker(MARKER_LOST);
    sample->node = with_stack ? export_stack(state, leaf) : SNAPSHOT_NO_NODE;
}

static void export_sample(struct export_state *state, uint32_t node, const struct tally *first,
                          const struct tally *second)
{
    struct snapshot_sample sample = {0};
    if (state->failed || (state->pid != 0 && store_node_pid(state->store, node) != state->pid) ||
        !add_values(&sample, values_in(first, node), values_in(second, node), first->kind))
        return;
    export_node(state, node, true, &sample);
    checked(state, snapshot_add_sample(state->snapshot, &sample));
}

static void mark_tallied(uint64_t *bits, const struct tally *tally)
{
    for (const struct tally_entry *entry = NULL; (entry = tally_next(tally, entry));)
        bits[entry->node / 64] |= UINT64_C(1) << entry->node % 64;
}

/* In the tree's order, not the tallies', so that each later step finds a stack's nodes side by side
 * in memory. */
static void export_samples(struct export_state *state, const struct tally *first,
                           const struct tally *second)
{
    uint64_t *const tallied = state->places->tallied;
    mark_tallied(tallied, first);
    mark_tallied(tallied, second);
    for (uint32_t base = 0; base < state->store->tree.limit; base += 64)
        for (uint64_t bits = tallied[base / 64]; bits != 0; bits &= bits - 1)
            export_sample(state, base + (uint32_t)__builtin_ctzll(bits), first, second);
}

static void export_overflow(struct export_state *state, const struct tally *first,
                            const struct tally *second)
{
    struct snapshot_sample sample = {0};
    if (!add_values(&sample, first->overflow, second->overflow, first->kind))
        return;
    if (state->pid != 0) {
        snapshot_add_comment(state->snapshot, "some of this process's samples may be missing: they "
                                              "are under [lost] in the profile without pid");
        return;
    }
    state->overflowed = true;
    sample.node = checked(
        state, snapshot_add_node(state->snapshot, frame_marker(MARKER_LOST), SNAPSHOT_NO_NODE));
    checked(state, snapshot_add_sample(state->snapshot, &sample));
}

static void export_spans(struct export_state *state, const struct span_log *log)
{
    for (size_t i = 0; i < span_log_count(log) && !state->failed; i++) {
        const struct history_entry entry = span_log_entry(log, i);
        struct snapshot_sample sample = {.values = {entry.values[0]}};
        if (state->pid != 0 && store_node_pid(state->store, entry.node) != state->pid)
            continue;
        export_node(state, entry.node, true, &sample);
        sample.labels = (uint32_t)checked(
            state, snapshot_add_span_labels(state->snapshot, span_log_span(log, i), sample.labels));
        checked(state, snapshot_add_sample(state->snapshot, &sample));
    }
}

static void export_entry(struct export_state *state, const struct history_entry *entry,
                         const struct trace_span *span, int64_t origin_second, struct news *news)
{
    if (state->failed || (entry->values[0] == 0 && entry->values[1] == 0))
        return;
    const struct news_span seconds = {entry->series, entry->more_seconds + 1,
                                      origin_second + entry->second, *span};
    checked(state, buffer_append(&news->spans, &seconds, sizeof seconds));
    const bool with_stack = entry->series != SERIES_RESIDENT && entry->series != SERIES_COMMENT;
    struct snapshot_sample sample = {SNAPSHOT_NO_NODE,
                                     .values = {entry_total(entry, 0), entry_total(entry, 1)}};
    if (entry->node != CALL_TREE_ROOT)
        export_node(state, entry->node, with_stack, &sample);
    else if (with_stack)
        sample.node = checked(
            state, snapshot_add_node(state->snapshot, frame_marker(MARKER_LOST), SNAPSHOT_NO_NODE));
    checked(state, snapshot_add_sample(state->snapshot, &sample));
}

int store_export_news(const struct store *store, const struct journal *journal,
                      uint32_t main_module, int64_t origin_second, struct news *news)
{
    struct export_state state = {store, &news->snapshot,
                                 .places = pages_allocate(sizeof *state.places)};
    if (!state.places)
        return -ENOMEM;
    checked(&state, snapshot_add_text(&news->snapshot, ""));
    if (modules_get(store->modules, main_module))
        export_module(&state, main_module);
    const struct history_entry *const entries = journal->entries.data;
    for (size_t i = 0; i < BUFFER_COUNT(&journal->entries, struct history_entry); i++)
        export_entry(&state, &entries[i], &(struct trace_span){0}, origin_second, news);
    for (size_t i = 0; i < span_log_count(&journal->spans); i++) {
        const struct history_entry entry = span_log_entry(&journal->spans, i);
        export_entry(&state, &entry, span_log_span(&journal->spans, i), origin_second, news);
    }
    pages_free(state.places, sizeof *state.places);
    return state.failed ? -ENOMEM : 0;
}

int store_export(const struct store *store, const struct tally *tally, pid_t pid,
                 uint32_t main_module, struct snapshot *snapshot)
{
    return store_export_sum(store, tally, &(struct tally){0}, pid, main_module, snapshot);
}

int store_export_sum(const struct store *store, const struct tally *first,
                     const struct tally *second, pid_t pid, uint32_t main_module,
                     struct snapshot *snapshot)
{
    struct export_state state = {store, snapshot, .places = pages_allocate(sizeof *state.places),
                                 .pid = pid};
    if (!state.places)
        return -ENOMEM;
    snapshot->kind = first->kind;
    checked(&state, snapshot_add_text(snapshot, ""));
    if (modules_get(store->modules, main_module))
        export_module(&state, main_module);
    export_samples(&state, first, second);
    export_spans(&state, &first->spans);
    export_spans(&state, &second->spans);
    export_overflow(&state, first, second);
    if (first->lost_spans || second->lost_spans)
        snapshot_add_comment(snapshot, SPANS_LEFT_OUT_COMMENT);
    if (first->lost_contexts)
        snapshot_add_comment(snapshot, "there have been too many processes, threads and stacks to "
                                       "keep apart, so newer totals have no pid, thread or labels");
    if (first->saturated || second->saturated)
        snapshot_add_comment(snapshot, "the totals have become too large to hold, so the largest "
                                       "have stopped growing");
    if (state.overflowed)
        snapshot_add_comment(snapshot,
                             "[lost] stands for stacks, or their ends, that there was no room to "
                             "keep (the store holds at most %zu MiB); totals are exact",
                             STORE_BYTES_MAX / MIB + 1);
    pages_free(state.places, sizeof *state.places);
    return state.failed ? -ENOMEM : 0;
}
