#include "collector/gather/account.h"

#include "collector/gather/target.h"

#include <string.h>

enum { WAKING_CPU_NS_MAX = 500000 }; /* less than any time slice */

/* The time of one sort of stack, in two parts. */
struct share {
    int64_t own_ns; /* running, or blocked */
    int64_t runnable_ns;
    int64_t weight_ns; /* of the stacks that have yet to get theirs */
};

struct division {
    struct share awake;
    struct share asleep;
};

static int64_t scale(int64_t value, int64_t part, int64_t whole)
{
    return part >= whole ? value : (int64_t)((double)value * (double)part / (double)whole);
}

static void add_weight(struct account *account, struct saved_stack *stack, int64_t weight_ns)
{
    if (!stack || weight_ns <= 0)
        return;
    if (stack->weight_ns == 0) {
        stack->next = NULL;
        *(account->last ? &account->last->next : &account->first) = stack;
        account->last = stack;
    }
    stack->weight_ns += weight_ns;
}

static void replace(struct target *target, struct saved_stack **latest, struct saved_stack *stack)
{
    if (saved_stack_equal(*latest, stack)) {
        (*latest)->time_ns = stack->time_ns;
        (*latest)->generation = stack->generation;
        (*latest)->last_serial = stack->last_serial;
        saved_stack_free(target, stack);
        return;
    }
    if (*latest && (*latest)->weight_ns == 0)
        saved_stack_free(target, *latest);
    *latest = stack;
}

void account_set_sleeping(struct target *target, struct account *account, struct saved_stack *stack)
{
    replace(target, &account->sleeping, stack);
}

void account_set_running(struct target *target, struct account *account, struct saved_stack *stack,
                         int64_t weight_ns)
{
    replace(target, &account->running, stack);
    add_weight(account, account->running, weight_ns);
}

void account_advance(struct account *account, int64_t until_ns)
{
    const int64_t passed_ns = MAXIMUM(until_ns - account->inspected_ns, 0);
    account->inspected_ns += passed_ns;
    /* One that has hardly run since it slept has been woken, and is still in the same call. */
    if (!account->asleep &&
        (account->slept_cpu_ns == 0 || account->cpu_ns - account->slept_cpu_ns > WAKING_CPU_NS_MAX))
        return;
    account->asleep_ns += passed_ns;
    add_weight(account, account->sleeping, passed_ns);
}

static bool read_totals(struct target *target, struct account *account)
{
    const struct task task = target_task(target, account->tid);
    struct task_times times = {0};
    account->has_totals =
        task_read_times(task, &times) == 0 && times.turns > 0 &&
        task_read_switches(task, &target->gatherer->text, &account->start_switches) == 0;
    account->start_queued_ns = times.queued_ns + account->stalled_ns;
    return account->has_totals;
}

void account_wake(struct target *target, struct account *account)
{
    if (account->active)
        return;
    account_settle(target, account);
    account->active = true;
    if (!account->has_totals)
        read_totals(target, account);
}

/* A thread that has ended has no totals, so the inspections must do. A wait for a CPU follows
 * either a sleep or a preemption, and belongs to the stack that the thread had then. */
static struct division divide(struct target *target, struct account *account)
{
    const int64_t elapsed_ns = account->inspected_ns - account->start_ns;
    if (!account->active)
        return (struct division){.asleep.own_ns = elapsed_ns};
    const int64_t cpu_ns = MAXIMUM(account->cpu_ns - account->start_cpu_ns, 0);
    const int64_t running_ns = MINIMUM(cpu_ns, elapsed_ns), off_ns = elapsed_ns - running_ns;
    const struct account before = *account;
    int64_t queued_ns = off_ns - MINIMUM(account->asleep_ns, off_ns), waking_ns = 0;
    if (read_totals(target, account) && before.has_totals) {
        const int64_t sleeps = account->start_switches.voluntary - before.start_switches.voluntary;
        const int64_t preemptions =
            account->start_switches.preempted - before.start_switches.preempted;
        /* One that never slept was waiting for a CPU, if only for a hypervisor's. */
        if (sleeps > 0 || account->asleep_ns > 0) {
            const int64_t measured_ns = account->start_queued_ns - before.start_queued_ns;
            queued_ns = MINIMUM(MAXIMUM(measured_ns, 0), off_ns);
            const int64_t beyond_blocked_ns = MAXIMUM(account->asleep_ns - (off_ns - queued_ns), 0);
            waking_ns = preemptions == 0 ? queued_ns : MINIMUM(beyond_blocked_ns, queued_ns);
        }
    }
    return (struct division){{running_ns, queued_ns - waking_ns, 0},
                             {off_ns - queued_ns, waking_ns, 0}};
}

/* Spans are laid end to end, so that any window holds just its own length of each thread. */
static void emit(struct target *target, struct account *account, const struct saved_stack *stack,
                 int state, int64_t length_ns)
{
    if (length_ns <= 0)
        return;
    account->start_ns += length_ns;
    struct sample sample = {
        .kind = PROFILE_WALL, .time_ns = account->start_ns, .values = {length_ns}};
    memcpy(sample.thread, account->name, sizeof sample.thread);
    wall_emit(target, stack, state, sample);
}

static void pay(struct target *target, struct account *account, struct share *share,
                const struct saved_stack *stack, int state)
{
    const int64_t weight_ns = stack ? stack->weight_ns : 0;
    const int64_t own_ns = scale(share->own_ns, weight_ns, share->weight_ns);
    const int64_t runnable_ns = scale(share->runnable_ns, weight_ns, share->weight_ns);
    emit(target, account, stack, state, own_ns);
    emit(target, account, stack, STATE_RUNNABLE, runnable_ns);
    *share = (struct share){share->own_ns - own_ns, share->runnable_ns - runnable_ns,
                            share->weight_ns - weight_ns};
}

/* Time that was too short to be sampled goes to the latest stack of its sort. */
static void pay_rest(struct target *target, struct account *account, struct share *share,
                     const struct saved_stack *latest, int state)
{
    if (share->own_ns == 0 && share->runnable_ns == 0)
        return;
    struct saved_stack *const unsampled =
        latest ? NULL : saved_stack_unsampled(target, account->start_address, account->labels);
    pay(target, account, share, latest ? latest : unsampled, state);
    saved_stack_free(target, unsampled);
}

static void clear_list(struct target *target, struct account *account)
{
    while (account->first) {
        struct saved_stack *const stack = account->first;
        account->first = stack->next;
        stack->weight_ns = 0;
        if (stack != account->sleeping && stack != account->running)
            saved_stack_free(target, stack);
    }
    account->last = NULL;
}

void account_settle(struct target *target, struct account *account)
{
    struct division division = divide(target, account);
    for (const struct saved_stack *stack = account->first; stack; stack = stack->next)
        (stack->state == STATE_RUNNING ? &division.awake : &division.asleep)->weight_ns +=
            stack->weight_ns;
    for (const struct saved_stack *stack = account->first; stack; stack = stack->next)
        pay(target, account, stack->state == STATE_RUNNING ? &division.awake : &division.asleep,
            stack, stack->state);
    clear_list(target, account);
    pay_rest(target, account, &division.awake, account->running, STATE_RUNNING);
    pay_rest(target, account, &division.asleep, account->sleeping,
             account->sleeping ? account->sleeping->state : STATE_BLOCKED);
    account->start_cpu_ns = account->cpu_ns;
    account->asleep_ns = 0;
    account->active = !account->asleep;
}

void account_close(struct target *target, struct account *account)
{
    stack_request_end(target, &account->request, false);
    clear_list(target, account);
    saved_stack_free(target, account->sleeping);
    *account = (struct account){.tid = account->tid, .running = account->running};
}

void account_free(struct target *target, struct account *account)
{
    account_close(target, account);
    saved_stack_free(target, account->running);
    account->running = NULL;
}
