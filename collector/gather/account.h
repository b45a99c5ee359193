/* One thread's elapsed time, for the wall profile.
 *
 * How long it ran, and how long it waited for a CPU, come from the kernel; the rest it was blocked.
 * Sampling only shares each of those out among stacks: CPU samples for the time that it was awake,
 * and inspections from outside for the time that it slept. So stacks are listed with their weights
 * as they are seen, and every so often the account is settled, which scales them to the true times.
 */
#pragma once

#include "collector/gather/saved_stack.h"
#include "collector/gather/stack_request.h"
#include "collector/gather/task.h"

struct account {
    pid_t tid;
    bool open;   /* a wall profile is following it */
    bool asleep; /* at the last inspection */
    bool active; /* it has run since `start_ns` */
    bool has_totals;
    struct stack_request request; /* that it has yet to answer */
    int64_t inspected_ns;
    int64_t cpu_ns;       /* its clock then */
    int64_t slept_cpu_ns; /* and when it was last found asleep; 0 if it never was */
    int64_t ran_ns;       /* the last of the history's rounds that found that it had run */
    int64_t stalled_ns;   /* for how long the inspections have found it waiting for a CPU */

    int64_t start_ns; /* the time before this is settled */
    int64_t start_cpu_ns;
    int64_t start_queued_ns; /* this and the next, if `has_totals` */
    struct task_switches start_switches;
    int64_t asleep_ns; /* since then, going by the inspections */

    struct saved_stack *first; /* seen since then, in order */
    struct saved_stack *last;
    /* The latest of each sort, or null. It is on the list if it has weight. */
    struct saved_stack *sleeping;
    struct saved_stack *running;

    uint64_t start_address;
    uint32_t labels;
    char name[THREAD_NAME_MAX];
};

/* Before the first change to an account whose thread has run. */
void account_wake(struct target *target, struct account *account);
/* These take over the stack, which may be null. */
void account_set_sleeping(struct target *target, struct account *account,
                          struct saved_stack *stack);
void account_set_running(struct target *target, struct account *account, struct saved_stack *stack,
                         int64_t weight_ns);
/* The thread is taken to have been as the last inspection found it, until this time. */
void account_advance(struct account *account, int64_t until_ns);
/* Hands the sink the time up to the last inspection. */
void account_settle(struct target *target, struct account *account);
/* Forgets all but the latest running stack. */
void account_close(struct target *target, struct account *account);
void account_free(struct target *target, struct account *account);
