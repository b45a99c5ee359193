/* The one gatherer. It turns what its targets do into samples for a sink, whether it runs on a
 * thread inside the one process that it follows, or in pprofd, outside any number of them.
 *
 * One thread at a time uses it. Its memory comes from mmap, so it never enters a host's malloc. */
#pragma once

#include "collector/base/lock.h"
#include "collector/base/settings.h"
#include "collector/channel/counters.h"
#include "collector/gather/family_balance.h"
#include "collector/gather/saved_stack.h"
#include "collector/unwind/modules.h"
#include "collector/unwind/tables.h"

#include <sys/queue.h>

struct target;
struct workspace;

/* Where the stacks of live heap blocks are kept. A site is a number for one of them; 0 stands for
 * those that there was no room to keep. */
struct site_store {
    void *context;
    uint32_t (*intern)(void *context, const struct sample *sample);
    /* Sets the stack, thread, labels and key, which last until the next call. */
    void (*describe)(void *context, uint32_t site, struct sample *sample);
    bool (*needs_sweep)(void *context);
    void (*mark)(void *context, uint32_t site);
    /* Frees the sites that were not marked since the last sweep. */
    void (*sweep)(void *context);
};

TAILQ_HEAD(target_list, target);

/* Zero it and set the first six members, then call gatherer_open. */
struct gatherer {
    const struct settings *settings;
    struct sink sink;
    struct site_store sites;
    struct modules *modules;
    const struct table_reader *reader;
    int proc; /* /proc */

    /* May be null. Its thread holds this; work that can wait stops when another wants it. */
    const struct lock *lock;
    bool is_flushing; /* which cannot wait */
    struct demand demand;
    struct family_balance family; /* open only where the whole family's samples arrive */
    bool sink_is_behind;          /* so what can wait, should */
    uint32_t sink_refusals; /* grows with each of the heap's live values that it had no room for */
    bool sink_outlives_targets; /* and the gatherer does not, so what it holds back may be lost */
    struct counters counters;
    int64_t now_ns; /* the time given to what the gatherer itself finds */
    /* For the drains of other processes; see drain.c. */
    int64_t turn_began_ns;
    int64_t overtime_paid_ns; /* when the overtime that was used will have been earned */
    struct target_list targets;
    struct target_list ended; /* those that are kept for their names, or for their children */
    uint32_t kinds_seen;      /* bit (1 << kind) for the heap and lock profiles that are on */
    int64_t peak_bytes;
    int64_t resident_bytes; /* of all its targets, while there is a history */
    struct buffer text;     /* for reading /proc */
    struct stack_pool stacks;
    struct workspace *workspace;
};

/* Can be repeated. */
int gatherer_open(struct gatherer *gatherer);
/* Frees the memory that it works in. Its targets must have been stopped or closed. */
void gatherer_rest(struct gatherer *gatherer);

/* Every target is then due. */
void gatherer_set_demand(struct gatherer *gatherer, const struct demand *demand);
/* Visits the targets that are due, and returns when the next will be. */
int64_t gatherer_tick(struct gatherer *gatherer);
/* Hands the sink all that the targets have for those kinds, and comments on it. */
void gatherer_flush(struct gatherer *gatherer, const struct flush *flush);
