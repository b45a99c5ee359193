/* The profiles that accumulate from the start. Their values may never fall, so nothing in them can
 * be let go, and what they hold of the store is limited instead: however many processes and threads
 * come and go, there is always room left for the history and for requests.
 *
 * Past half a limit, a new entry has no process, thread or labels. Past the limit, it is [lost]. */
#pragma once

#include "collector/store/store.h"

enum {
    /* Together, under half of TALLIES_BYTES_MAX. */
    TOTAL_ENTRIES_MAX = 3 << 14,
    TOTAL_HEAP_ENTRIES_MAX = 3 << 15,
    TOTAL_NODES_MAX = CALL_TREE_NODES_MAX / 8 * 3,
    TOTAL_MODULES_MAX = MODULES_MAX / 2,
    TOTAL_CONTEXT_TEXT_PERCENT = 50,
    TOTAL_FRAME_TEXT_PERCENT = 75,
};

/* `node` is the sample's, from store_intern. The tally must be attached. */
void totals_add(struct store *store, struct tally *totals, const struct sample *sample,
                uint32_t node);
