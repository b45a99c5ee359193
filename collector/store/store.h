/* Where every process's samples of every kind end up: one call-tree, and the tallies and history
 * that refer to it.
 *
 * A sample's key and context (process, thread name, labels) are further nodes below its leaf, so
 * that one node number says everything about it. */
#pragma once

#include "collector/channel/counters.h"
#include "collector/gather/sample.h"
#include "collector/store/call_tree.h"
#include "collector/store/history.h"
#include "collector/store/live_totals.h"
#include "collector/store/news.h"
#include "collector/store/tally.h"
#include "collector/store/text_table.h"
#include "collector/unwind/modules.h"

/* Module numbers of nodes that are not frames. */
enum {
    FRAME_KEY = 0xfffe,
    FRAME_CONTEXT = 0xffff, /* pid << CONTEXT_TEXT_BITS | the text "THREAD\nLABELS" */
    CONTEXT_TEXT_BITS = 20,
    STORE_TALLIES_MAX = 96,
};

#define STORE_BYTES_MAX                                                                            \
    (CALL_TREE_BYTES_MAX + TEXT_TABLE_BYTES_MAX + TALLIES_BYTES_MAX + HISTORY_BYTES_MAX +          \
     LIVE_TOTALS_BYTES_MAX)

/* Zero it, and set `modules`. */
struct store {
    struct modules *modules;
    struct call_tree tree;
    struct text_table texts;
    struct history history;
    struct live_totals live;
    struct tally *tallies[STORE_TALLIES_MAX];
    size_t tally_bytes;
    uint64_t overflows;
    bool is_module_pinned[MODULES_MAX]; /* by the totals, for good */
    uint32_t pinned_modules;
    bool has_garbage;
    bool is_for_sites; /* alone, so no room is kept for CPU time */
    int64_t collected_ns;
    size_t stuck_percent; /* how full it stayed when shedding the history last freed nothing */
};

/* The sample's node. At the cap, the stack is cut short and ends in [lost]; 0 if not even that
 * could be kept. */
uint32_t store_intern(struct store *store, const struct sample *sample);

/* While it is attached, a tally's nodes are kept. Detaching frees it. */
void store_attach(struct store *store, struct tally *tally);
void store_detach(struct store *store, struct tally *tally);

/* Expires the history and reclaims what nothing refers to. Call it about once a second. */
void store_maintain(struct store *store, int64_t now_ns);
/* Lists the modules that await names, with their frames, and begins their naming. */
int store_take_unmapped(struct store *store, struct unmapped_modules *unmapped);
void store_read_counters(const struct store *store, int64_t now_ns, struct counters *counters);
void store_free(struct store *store);

static inline pid_t store_node_pid(const struct store *store, uint32_t node)
{
    return node ? (pid_t)(frame_offset(store->tree.nodes[node].frame) >> CONTEXT_TEXT_BITS) : 0;
}

/* The labels of a sample's node. Valid until the store changes. */
const char *store_node_labels(const struct store *store, uint32_t node);
uint64_t store_node_key(const struct store *store, uint32_t node);
/* For a node of the wall profile: whether its thread was on a CPU. */
bool store_node_is_running(const struct store *store, uint32_t node);

/* Fills the snapshot and spans of empty news from a journal. The history's
 * second 0 is `origin_second` in Unix time. */
int store_export_news(const struct store *store, const struct journal *journal,
                      uint32_t main_module, int64_t origin_second, struct news *news);
/* Adds a tally's samples to an empty snapshot: those of one process, or with `pid` 0 of all. */
int store_export(const struct store *store, const struct tally *tally, pid_t pid,
                 uint32_t main_module, struct snapshot *snapshot);
/* The same for the sum of two tallies of one kind. */
int store_export_sum(const struct store *store, const struct tally *first,
                     const struct tally *second, pid_t pid, uint32_t main_module,
                     struct snapshot *snapshot);
