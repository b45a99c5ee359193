/* The wall profile: while a request is open, every thread is inspected in rounds, and what is found
 * goes into its account. */
#pragma once

#include "collector/gather/saved_stack.h"

struct stack_answer;
struct target_thread;

/* One target's. Zeroed, nobody is watching. */
struct wall {
    int64_t period_ns; /* 0 while nobody is watching */
    bool any_hidden;
    int64_t unwatched_ns; /* since when there has been no demand; 0 while there is one */
    int64_t lead_in_ns;   /* see begin() */
    int64_t round_ns;
    int64_t next_round_ns;
    int64_t next_settle_ns;
    int64_t debt_ns;   /* what rounds have cost beyond their budget */
    int64_t wanted_ns; /* the sums of the gaps, as asked for and as allowed */
    int64_t allowed_ns;
    uint32_t rounds;
    uint32_t settlements;
    uint32_t idle_count;
};

/* Returns when it must be called next, or NO_DEADLINE. */
int64_t wall_tick(struct target *target);
/* Hands the sink all the time until now. */
void wall_flush(struct target *target);

/* CPU samples are the stacks of the threads that are awake. This takes over the stack, which may be
 * null, and keeps the latest even while nobody is watching. */
void wall_take_cpu(struct target *target, struct target_thread *thread, struct saved_stack *stack,
                   int64_t weight_ns);
void wall_take_answer(struct target *target, struct target_thread *thread,
                      const struct stack_answer *answer);
/* Settles and frees its account. With a time of 0, it is taken to have ended halfway between its
 * last inspection and now. */
void wall_thread_ended(struct target *target, struct target_thread *thread, int64_t time_ns);
