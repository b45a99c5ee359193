/* The heap profile. Allocations go to the sink as they come, and add up there. What is live is
 * counted afresh from the process's table for each request, so a free is never a message that could
 * be lost. The gatherer remembers only where each of that table's blocks was allocated.
 * For the history it is counted about once a second, and the sink is told what has changed. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/channel/live_table.h"
#include "collector/gather/sample.h"

struct gatherer;
struct target;

/* One target's. Zeroed, it knows of no block. */
struct heap {
    struct buffer origins; /* by the block's slot */
    /* Counts the stores that have had this process's samples. One that has not heard of a block's
     * allocation is told when the block is counted, so that no more is live than was allocated. */
    uint32_t store;
    int64_t watched_bytes; /* what was live when heap_watch_peak last added them all up */

    /* For the history. */
    struct buffer reported; /* what the changes that were sent add up to, in the order of sites */
    bool is_reported;       /* that is all that was live at `changes` */
    bool has_inherited;     /* blocks, at the last count */
    bool is_orphan;         /* so those count as its own */
    bool is_costly;         /* to count, so that counts are spaced out */
    bool owes_comments;     /* which the next count gives */
    uint32_t changes;
    int64_t reported_ns;
    int64_t report_due_ns;
};

bool heap_is_on(const struct target *target);
/* Takes an allocation from a ring. `ticket` is its block's, or 0. */
void heap_take(struct target *target, struct sample *sample, live_ticket ticket);
/* At each routine, while there is a history. */
void heap_tick(struct target *target);
/* The store has dropped the changes that it was sent, so the next are counted from nothing. */
void heap_report_afresh(struct heap *heap);
void heap_flush(struct target *target, const struct flush *flush);

/* What goes to the sink from now on reaches a store that knows nothing of this process. */
void heap_change_store(struct target *target);
/* For a new target that is a copy of `parent`. */
void heap_inherit(struct target *target, const struct target *parent);
void heap_free(struct heap *heap);

/* If the sink wants peaks, and the targets together have passed the last: sends what is live. */
void heap_watch_peak(struct gatherer *gatherer);
/* If it is time, frees the sites that no live block has. */
void heap_sweep_sites(struct gatherer *gatherer);
