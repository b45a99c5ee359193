/* The gatherer's own list of a target's threads, which the target cannot touch. An entry keeps its
 * address and index for as long as it is in the table. */
#pragma once

#include "collector/channel/record.h"
#include "collector/gather/account.h"

struct target_thread {
    pid_t tid;                  /* as the gatherer's /proc has it; 0 for an entry that is free */
    pid_t inner_tid;            /* as its own pid namespace has it */
    uint16_t slot;              /* in the channel, or NO_SLOT */
    uint16_t next;              /* in its hash chain, or in the free list: an index plus one */
    bool listed;                /* while /proc is being listed */
    char name[THREAD_NAME_MAX]; /* unless its slot has that */
    int64_t started_ns;         /* 0 if that is not known */

    int64_t seen_cpu_ns;       /* at the last sweep of the timers */
    int64_t untimed_cpu_ns;    /* when errand_event.c last found it without a timer */
    int64_t sampled_ns;        /* the time of its last CPU sample */
    int64_t next_offer_ns;     /* when it may next be offered an event off the tick */
    int64_t offered_charge_ns; /* its slot's charge at the last offer, and its context switches */
    int64_t offered_switches;
    int64_t named_ns;
    int64_t named_at_charge_ns;

    /* For a thread that perf events sample. */
    uint32_t event_batch; /* whose samples count; see perf/events.h */
    uint32_t event_samples;
    bool has_own_events;
    bool stack_wanted;
    int64_t system_ns; /* when its account was last settled */

    bool lead_in_owed;
    struct account account;
};

/* Zeroed, it is closed. */
struct thread_table {
    struct target_thread *entries;
    uint8_t *paces; /* by index, for wall.c: apart, so that passing idle threads touches little */
    uint16_t *by_slot;
    uint16_t *chains;
    uint32_t capacity;
    uint32_t limit; /* one past the highest index that has been used */
    uint32_t count;
    uint16_t free_list;
};

#define FOR_EACH_TARGET_THREAD(each, table)                                                        \
    for (struct target_thread *each = (table)->entries;                                            \
         each && each < (table)->entries + (table)->limit; each++)                                 \
        if (each->tid != 0)

/* `capacity` is below 2^16. */
int thread_table_open(struct thread_table *table, uint32_t capacity);
void thread_table_clear(struct thread_table *table);
void thread_table_free(struct thread_table *table);

/* These return null if there is no such thread. */
struct target_thread *thread_table_find(const struct thread_table *table, pid_t tid);
struct target_thread *thread_table_find_inner(const struct thread_table *table, pid_t inner_tid);
struct target_thread *thread_table_at_slot(const struct thread_table *table, uint16_t slot);

/* For an id that is not in the table. Null if it is full. */
struct target_thread *thread_table_add(struct thread_table *table, pid_t tid, pid_t inner_tid);
void thread_table_set_slot(struct thread_table *table, struct target_thread *thread, uint16_t slot);
void thread_table_remove(struct thread_table *table, struct target_thread *thread);
