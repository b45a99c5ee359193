#include "collector/store/store.h"

#include "collector/base/clock.h"

#include <errno.h>
#include <string.h>

enum {
    /* The last part of the tree is kept for markers and contexts, so that a full store still tells
     * whose time it could not place. */
    FRAME_NODES_MAX = CALL_TREE_NODES_MAX / 8 * 7,
    CROWDED_PERCENT = 80,
    /* Allocations and waits can bring new stacks far faster than the clock does. They stop sooner,
     * though late enough to crowd the store, so that time still finds room. */
    EVENT_FRAME_NODES_MAX = FRAME_NODES_MAX / 100 * (CROWDED_PERCENT + 2),
    EVENT_NODES_MAX = FRAME_NODES_MAX / 100 * (CROWDED_PERCENT + 10),
    ROOMY_PERCENT = 60,
};

#define COLLECT_INTERVAL_NS (10 * SECOND_NS)
#define CROWDED_INTERVAL_NS (2 * SECOND_NS)

static frame_t intern_frame(struct store *store, const struct sample *sample, frame_t frame)
{
    if (frame_module(frame) != FRAME_TEXT)
        return frame;
    const uint32_t text = text_table_intern(&store->texts, sample->text + frame_offset(frame));
    return text == NO_TEXT ? frame_marker(MARKER_LOST) : frame_make(FRAME_TEXT, text);
}

static uint32_t intern_context_text(struct store *store, const struct sample *sample)
{
    char text[THREAD_NAME_MAX + LABELS_TEXT_MAX];
    const size_t length = strnlen(sample->thread, THREAD_NAME_MAX - 1);
    for (size_t i = 0; i < length; i++)
        text[i] = (char)(sample->thread[i] == '\n' ? ' ' : sample->thread[i]);
    text[length] = '\n';
    const char *const labels = sample->labels ? sample->labels : "";
    *(char *)mempcpy(text + length + 1, labels, strnlen(labels, LABELS_TEXT_MAX - 1)) = '\0';
    return text_table_intern(&store->texts, text);
}

static uint32_t add_context(struct store *store, uint32_t node, uint64_t key, frame_t context,
                            uint32_t nodes_max)
{
    if (node != CALL_TREE_ROOT && key != 0)
        node = call_tree_intern(&store->tree, node, frame_make(FRAME_KEY, key), nodes_max);
    return node == CALL_TREE_ROOT ? node : call_tree_intern(&store->tree, node, context, nodes_max);
}

uint32_t store_intern(struct store *store, const struct sample *sample)
{
    const uint32_t text = intern_context_text(store, sample);
    const frame_t context =
        frame_make(FRAME_CONTEXT, (uint64_t)sample->pid << CONTEXT_TEXT_BITS | text);
    const bool may_fill = store->is_for_sites || sample->kind == PROFILE_CPU ||
                          sample->kind == PROFILE_WALL || sample->kind == PROFILE_THREADS;
    const uint32_t nodes_max = may_fill ? CALL_TREE_NODES_MAX : EVENT_NODES_MAX;
    uint32_t node = CALL_TREE_ROOT;
    uint32_t left = sample->frame_count;
    for (; left > 0; left--) {
        const uint32_t count = store->tree.count;
        const uint32_t callee = call_tree_intern(
            &store->tree, node, intern_frame(store, sample, sample->frames[left - 1]),
            may_fill ? FRAME_NODES_MAX : EVENT_FRAME_NODES_MAX);
        if (callee == CALL_TREE_ROOT)
            break;
        if (store->tree.count != count)
            modules_note_frame(store->modules, sample->frames[left - 1]);
        node = callee;
    }
    const bool cut = left > 0 || text == NO_TEXT;
    if (cut)
        node = call_tree_intern(&store->tree, node, frame_marker(MARKER_LOST), nodes_max);
    node = add_context(store, node, sample->key, context, nodes_max);
    store->overflows += cut || node == CALL_TREE_ROOT;
    return node;
}

const char *store_node_labels(const struct store *store, uint32_t node)
{
    if (node == CALL_TREE_ROOT)
        return "";
    const uint64_t context = frame_offset(store->tree.nodes[node].frame);
    const char *const end_of_name =
        strchr(text_table_get(&store->texts, context & ((1U << CONTEXT_TEXT_BITS) - 1)), '\n');
    return end_of_name ? end_of_name + 1 : "";
}

uint64_t store_node_key(const struct store *store, uint32_t node)
{
    const struct call_node *const nodes = store->tree.nodes;
    const frame_t frame = node == CALL_TREE_ROOT ? 0 : nodes[nodes[node].caller].frame;
    return frame_module(frame) == FRAME_KEY ? frame_offset(frame) : 0;
}

/* The state is the last label. */
bool store_node_is_running(const struct store *store, uint32_t node)
{
    static const char running[] = "state=running\n";
    const char *const labels = store_node_labels(store, node);
    const size_t length = strlen(labels);
    return length >= strlen(running) && strcmp(labels + length - strlen(running), running) == 0;
}

void store_attach(struct store *store, struct tally *tally)
{
    for (size_t i = 0; i < STORE_TALLIES_MAX; i++)
        if (!store->tallies[i]) {
            store->tallies[i] = tally;
            return;
        }
}

void store_detach(struct store *store, struct tally *tally)
{
    for (size_t i = 0; i < STORE_TALLIES_MAX; i++)
        if (store->tallies[i] == tally)
            store->tallies[i] = NULL;
    store->has_garbage |= (tally->count > 0 || span_log_count(&tally->spans) > 0) &&
                          (tally->kind != PROFILE_CPU || !store->history.length_ns);
    tally_free(tally, &store->tally_bytes);
}

static void keep_frame(void *context, frame_t frame)
{
    struct store *const store = context;
    struct module *const module = modules_get(store->modules, frame_module(frame));
    if (module)
        module->marked = true;
    else if (frame_module(frame) == FRAME_TEXT || frame_module(frame) == FRAME_CONTEXT)
        text_table_mark(&store->texts, frame_offset(frame) & ((1U << CONTEXT_TEXT_BITS) - 1));
}

static void mark_spans(struct store *store, const struct span_log *log)
{
    for (size_t i = 0; i < span_log_count(log); i++)
        call_tree_mark(&store->tree, span_log_entry(log, i).node);
}

static void mark_history(struct store *store)
{
    const struct history *const history = &store->history;
    for (enum series series = 0; series < SERIES_COUNT; series++)
        for (size_t i = 0, count = history_count(history, series); i < count; i++)
            call_tree_mark(&store->tree, history_entry(history, series, i).node);
    for (size_t i = 0; i < JOURNALS_MAX; i++) {
        const struct buffer *const entries = &history->journals[i].entries;
        for (size_t j = 0; j < BUFFER_COUNT(entries, struct history_entry); j++)
            call_tree_mark(&store->tree, ((const struct history_entry *)entries->data)[j].node);
        mark_spans(store, &history->journals[i].spans);
    }
    struct history_entry live;
    for (size_t cursor = 0; live_totals_next(&store->live, &cursor, &live);)
        call_tree_mark(&store->tree, live.node);
}

static void collect(struct store *store)
{
    mark_history(store);
    for (size_t i = 0; i < STORE_TALLIES_MAX; i++) {
        if (!store->tallies[i])
            continue;
        for (const struct tally_entry *entry = NULL;
             (entry = tally_next(store->tallies[i], entry));)
            call_tree_mark(&store->tree, (uint32_t)entry->node);
        mark_spans(store, &store->tallies[i]->spans);
    }
    call_tree_sweep(&store->tree, keep_frame, store);
    text_table_sweep(&store->texts);
    modules_sweep(store->modules);
    store->has_garbage = false;
}

static size_t percent_full(const struct store *store)
{
    const size_t nodes = (size_t)store->tree.count * 100 / FRAME_NODES_MAX;
    const size_t modules = (size_t)store->modules->count * 100 / MODULES_MAX;
    return MAXIMUM(MAXIMUM(nodes, modules), text_table_percent_full(&store->texts));
}

/* CPU time goes last. What crowds the store may be held by something else, and then the history
 * would go for nothing. */
static void shed_history(struct store *store)
{
    const size_t percent = percent_full(store);
    if (percent < ROOMY_PERCENT || percent <= store->stuck_percent)
        return;
    bool any = false;
    for (enum series series = 0; series < SERIES_COUNT; series++)
        any |= series != SERIES_CPU && series != SERIES_RESIDENT &&
               history_shed(&store->history, series);
    if (any)
        collect(store);
    if ((!any || percent_full(store) >= CROWDED_PERCENT) &&
        history_shed(&store->history, SERIES_CPU))
        collect(store);
    else if (!any)
        return;
    store->stuck_percent = percent_full(store) < percent ? 0 : percent;
}

/* When the store is crowded, the history gives way to what is being asked for now. */
void store_maintain(struct store *store, int64_t now_ns)
{
    store->has_garbage |= history_expire(&store->history, now_ns);
    const int64_t waited_ns = now_ns - store->collected_ns;
    const bool crowded = percent_full(store) >= CROWDED_PERCENT;
    if (crowded ? waited_ns < CROWDED_INTERVAL_NS
                : !store->has_garbage || waited_ns < COLLECT_INTERVAL_NS)
        return;
    store->collected_ns = now_ns;
    if (store->has_garbage || !crowded || history_count(&store->history, SERIES_CPU) == 0)
        collect(store);
    if (crowded)
        shed_history(store);
    else
        store->stuck_percent = 0;
}

int store_take_unmapped(struct store *store, struct unmapped_modules *unmapped)
{
    uint16_t places[MODULES_MAX] = {0}; /* each module's number in `unmapped`, or 0 */
    for (uint32_t i = 0, place = FRAME_FIRST_MODULE; i < store->modules->limit; i++) {
        const struct module *const module = modules_get(store->modules, i);
        if (!module || !module_awaits_names(module))
            continue;
        if (buffer_append(&unmapped->modules, &module->info, sizeof module->info) < 0)
            return -ENOMEM;
        places[i] = (uint16_t)place++;
    }
    if (unmapped->modules.size == 0)
        return 0;
    for (uint32_t node = 1; node < store->tree.limit; node++) {
        const frame_t frame = store->tree.nodes[node].frame;
        if (frame_module(frame) >= MODULES_MAX || !places[frame_module(frame)] ||
            store->tree.nodes[node].caller == CALL_TREE_FREE)
            continue;
        const frame_t copy = frame_make(places[frame_module(frame)], frame_offset(frame));
        if (buffer_append(&unmapped->frames, &copy, sizeof copy) < 0)
            return -ENOMEM;
    }
    for (uint32_t i = 0; i < store->modules->limit; i++)
        if (places[i])
            module_begin_naming(modules_get(store->modules, i));
    return 0;
}

void store_read_counters(const struct store *store, int64_t now_ns, struct counters *counters)
{
    const struct history *const history = &store->history;
    const size_t past_bytes = history_bytes(history) + live_totals_bytes(&store->live);
    uint64_t *const values = counters->values;
    values[COUNTER_STORE_OVERFLOWS] = store->overflows;
    values[GAUGE_MODULES] = store->modules->count;
    values[GAUGE_STORE_NODES] = store->tree.count;
    values[GAUGE_STORE_BYTES] = call_tree_bytes(&store->tree) + text_table_bytes(&store->texts) +
                                store->tally_bytes + past_bytes;
    values[GAUGE_STORE_LIMIT_BYTES] = STORE_BYTES_MAX;
    values[GAUGE_HISTORY_BYTES] = past_bytes;
    values[GAUGE_HISTORY_NS] = (uint64_t)MINIMUM(
        MAXIMUM(now_ns - history_start_ns(history, SERIES_CPU), 0), history->length_ns);
}

void store_free(struct store *store)
{
    for (size_t i = 0; i < STORE_TALLIES_MAX; i++)
        if (store->tallies[i])
            store_detach(store, store->tallies[i]);
    call_tree_free(&store->tree);
    text_table_free(&store->texts);
    history_free(&store->history);
    live_totals_free(&store->live);
    *store = (struct store){.modules = store->modules};
}
