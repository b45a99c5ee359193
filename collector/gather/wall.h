/* The wall profile: every thread is inspected in rounds, and what is found goes into its account.
 * Rounds are many a second while a request is open, and otherwise about one, for the history. */
#pragma once

#include "collector/gather/saved_stack.h"

struct stack_answer;
struct target_thread;

/* A round of the history goes through the threads up to three times. */
enum history_pass { PASS_NONE, PASS_RECENT, PASS_IDLE, PASS_SETTLE };

/* One target's. Zeroed, nobody is watching. */
struct wall {
    int64_t period_ns; /* 0 while no request is watching */
    bool any_hidden;
    int64_t unwatched_ns; /* since when no request has been watching; 0 while one is */
    int64_t lead_in_ns;   /* see begin_watching */
    int64_t round_ns;
    int64_t next_round_ns;
    int64_t next_settle_ns;
    int64_t debt_ns;   /* what rounds have cost beyond their budget */
    int64_t wanted_ns; /* the sums of the gaps, as asked for and as allowed */
    int64_t allowed_ns;
    uint32_t rounds;
    uint32_t settlements;
    uint32_t idle_count;

    bool is_for_history; /* the accounts are open, for that alone */
    bool has_lagged;     /* its rounds were spaced out, since the last flush */
    int64_t
        history_until_ns; /* while a request is watching: the history has the time before this */
    int64_t still_ns;     /* the threads that are not active had not run by then */
    int64_t idle_settled_ns;
    int64_t lag_noted_ns;
    int64_t ran_ns;       /* the last of its rounds that found that some thread had run */
    int64_t explained_ns; /* the process's clock, if only the threads that are visited have run */
    int64_t ending_ns;    /* during a goodbye */

    /* The history's round that is under way. */
    enum history_pass pass;
    uint32_t cursor; /* the index of the pass's next thread */
    int64_t began_ns;
    int64_t process_cpu_ns; /* the process's clock then, or -1 */
};

/* Returns when it must be called next, or NO_DEADLINE. */
int64_t wall_tick(struct target *target, bool routine);
/* Hands the sink all the time until now. */
void wall_flush(struct target *target, const struct flush *flush);
/* Hands the sink the time of the threads that have stood still, as far as that is known already. */
void wall_settle_idle(struct target *target);
/* As saved_stack_emit, in the right streams. */
void wall_emit(struct target *target, const struct saved_stack *stack, int state,
               struct sample sample);

/* CPU samples are the stacks of the threads that are awake. This takes over the stack, which may be
 * null, and keeps the latest even while nobody is watching. */
void wall_take_cpu(struct target *target, struct target_thread *thread, struct saved_stack *stack,
                   int64_t weight_ns);
void wall_take_answer(struct target *target, struct target_thread *thread,
                      const struct stack_answer *answer);
/* Settles and frees its account. With a time of 0, it is taken to have ended halfway between its
 * last inspection and now. */
void wall_thread_ended(struct target *target, struct target_thread *thread, int64_t time_ns);
