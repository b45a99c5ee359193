/* A thread whose CPU clock has stood still is where it was, so most inspections only read that
 * clock. The time between two of them goes half to what each found. */
#include "collector/gather/census.h"
#include "collector/gather/inspect.h"
#include "collector/gather/wall_private.h"

#include <string.h>

void wall_emit(struct target *target, const struct saved_stack *stack, int state,
               struct sample sample)
{
    const struct wall *const wall = &target->wall;
    const int64_t start_ns = sample.time_ns - sample.values[0];
    if (!wall->is_for_history && start_ns < wall->history_until_ns) {
        struct sample early = sample;
        early.stream = WALL_STREAM_REQUESTS;
        early.time_ns = MINIMUM(sample.time_ns, wall->history_until_ns);
        early.values[0] = early.time_ns - start_ns;
        sample.values[0] -= early.values[0];
        saved_stack_emit(target, stack, state, early);
    }
    sample.stream = wall->is_for_history ? WALL_STREAM_HISTORY : WALL_STREAM_ALL;
    if (sample.values[0] > 0)
        saved_stack_emit(target, stack, state, sample);
}

/* The history's rounds pass over the threads that stand still, whose accounts fall behind. */
void wall_catch_up(struct target *target, struct account *account)
{
    if (account->open && !account->active)
        account_advance(account, target->wall.still_ns);
    /* An account may be open for days, and a sample says nothing of what runs much later. But a
     * thread that is waiting for a CPU is still where it was. */
    if (target->wall.is_for_history && account->running && account->stalled_ns == 0 &&
        account->inspected_ns - account->running->time_ns > RECENTLY_RAN_NS)
        account_set_running(target, account, NULL, 0);
}

/* A thread that was awake at the first round had no stack yet, so it gets the first one since. */
static void pay_lead_in(struct target *target, const struct account *account)
{
    const struct saved_stack *const seen = account->first ? account->first : account->running;
    struct saved_stack *const unsampled =
        seen ? NULL : saved_stack_unsampled(target, account->start_address, account->labels);
    const bool mostly_ran =
        2 * (account->cpu_ns - account->start_cpu_ns) >= account->inspected_ns - account->start_ns;
    const int awake_state = mostly_ran ? STATE_RUNNING : STATE_RUNNABLE;
    struct sample sample = {.kind = PROFILE_WALL,
                            .time_ns = account->start_ns,
                            .values = {account->start_ns - target->wall.lead_in_ns}};
    memcpy(sample.thread, account->name, sizeof sample.thread);
    wall_emit(target, seen ? seen : unsampled,
              seen && seen->state != STATE_RUNNING ? seen->state : awake_state, sample);
    saved_stack_free(target, unsampled);
}

static void weigh_unsampled(struct target *target, struct target_thread *thread)
{
    if (target->operations->weigh_unsampled)
        target->operations->weigh_unsampled(target, thread);
}

void wall_settle(struct target *target, struct target_thread *thread)
{
    struct account *const account = &thread->account;
    if (account->inspected_ns == account->start_ns)
        return;
    if (account->active)
        weigh_unsampled(target, thread);
    if (thread->lead_in_owed)
        pay_lead_in(target, account);
    thread->lead_in_owed = false;
    account_settle(target, account);
}

static int64_t sampled_cpu_ns(const struct account *account)
{
    int64_t total_ns = 0;
    for (const struct saved_stack *stack = account->first; stack; stack = stack->next)
        total_ns += stack->state == STATE_RUNNING ? stack->weight_ns : 0;
    return total_ns;
}

void wall_thread_ended(struct target *target, struct target_thread *thread, int64_t time_ns)
{
    struct account *const account = &thread->account;
    time_ns = time_ns ? time_ns : target->wall.ending_ns;
    wall_catch_up(target, account);
    if (account->open) {
        const int64_t end_ns = time_ns ? time_ns : (account->inspected_ns + monotonic_ns()) / 2;
        account->cpu_ns += account->asleep ? 0 : MAXIMUM(end_ns - account->inspected_ns, 0);
        /* Much can happen between two of the history's rounds. */
        if (target->wall.is_for_history && account->asleep)
            account->cpu_ns =
                MAXIMUM(account->cpu_ns, account->start_cpu_ns + sampled_cpu_ns(account));
        account_advance(account, end_ns);
        wall_settle(target, thread);
    }
    account_free(target, account);
    *wall_pace_of(target, thread) = PACE_EVERY_ROUND; /* for the next thread in its place */
}

void wall_take_cpu(struct target *target, struct target_thread *thread, struct saved_stack *stack,
                   int64_t weight_ns)
{
    struct account *const account = &thread->account;
    if (account->open) {
        wall_catch_up(target, account);
        account_wake(target, account);
        *wall_pace_of(target, thread) = PACE_EVERY_ROUND;
    }
    account_set_running(target, account, stack, account->open ? weight_ns : 0);
}

void wall_take_answer(struct target *target, struct target_thread *thread,
                      const struct stack_answer *answer)
{
    struct account *const account = &thread->account;
    if (!account->open || !account->request.is_open)
        return;
    stack_request_end(target, &account->request, false);
    account_set_sleeping(target, account,
                         saved_stack_new(target, answer->sample, answer->wait.state, answer->labels,
                                         answer->generation));
}

static bool may_signal(const struct target *target)
{
    return target->gatherer->demand.signal && target->channel && !target->wall.is_for_history;
}

/* Returns false if the thread has ended. */
static bool observe(struct target *target, struct target_thread *thread, int64_t cpu_ns)
{
    struct account *const account = &thread->account;
    struct inspection inspection;
    const enum finding finding = inspect_thread(target, thread, cpu_ns, &inspection);
    const struct thread_slot *const slot = target_slot(target, thread);
    account->cpu_ns = cpu_ns;
    account->asleep = finding != FOUND_AWAKE;
    if (account->asleep)
        account->slept_cpu_ns = cpu_ns;
    account->labels = slot ? slot->labels : 0;
    stack_request_end(target, &account->request, false);
    target->wall.any_hidden |= finding == FOUND_HIDDEN;
    if (finding == FOUND_HIDDEN && may_signal(target))
        stack_request_open(target, &account->request, thread, AT_ONCE);
    if (finding == FOUND_ASLEEP || (finding == FOUND_HIDDEN && !account->request.is_open))
        account_set_sleeping(target, account, inspection.stack);
    return finding != FOUND_GONE;
}

/* Unless its start is known, a thread that is new after the first round is taken to have begun
 * halfway between two. */
static int64_t start_of(const struct wall *wall, const struct target_thread *thread, int64_t now_ns)
{
    if (thread->started_ns > wall->lead_in_ns)
        return MINIMUM(thread->started_ns, now_ns);
    if (wall->rounds > 0)
        return (wall->round_ns + now_ns) / 2;
    return thread->account.asleep ? wall->lead_in_ns : now_ns;
}

static bool open_account(struct target *target, struct target_thread *thread, int64_t cpu_ns,
                         int64_t now_ns)
{
    const struct wall *const wall = &target->wall;
    struct account *const account = &thread->account;
    const bool is_new = thread->started_ns > wall->lead_in_ns;
    account->tid = thread->tid;
    if (!observe(target, thread, cpu_ns))
        return false;
    if (account->running && account->running->time_ns < wall->round_ns)
        account_set_running(target, account, NULL, 0);
    weigh_unsampled(target, thread);
    account->open = true;
    account->start_ns = account->inspected_ns = start_of(wall, thread, now_ns);
    thread->lead_in_owed = wall->rounds == 0 && !account->asleep && !is_new;
    account->start_cpu_ns = cpu_ns;
    if (!account->asleep || is_new) {
        account_wake(target, account);
        account->start_cpu_ns = MAXIMUM(cpu_ns - (now_ns - account->start_ns), 0);
    }
    return true;
}

void wall_update_account(struct target *target, struct target_thread *thread, int64_t now_ns)
{
    struct account *const account = &thread->account;
    const int64_t cpu_ns = target->operations->thread_cpu_ns(target, thread->tid);
    const bool unasked = may_signal(target) && !account->sleeping && !account->request.is_open;
    bool alive = cpu_ns >= 0;
    if (alive && !account->open) {
        alive = open_account(target, thread, cpu_ns, now_ns);
    } else if (alive && (cpu_ns != account->cpu_ns || !account->asleep || unasked)) {
        account_wake(target, account);
        const bool stalled = cpu_ns == account->cpu_ns && !account->asleep;
        account->stalled_ns = stalled ? account->stalled_ns + now_ns - account->inspected_ns : 0;
        account_advance(account, (account->inspected_ns + now_ns) / 2);
        alive = observe(target, thread, cpu_ns);
    }
    if (!alive) {
        wall_thread_ended(target, thread, 0);
        return;
    }
    struct thread_details details;
    target_read_thread(target, thread, &details);
    memcpy(account->name, details.name, sizeof account->name);
    account->start_address = details.start_address;
    account_advance(account, now_ns);
}

void wall_begin(struct target *target, int64_t lead_in_ns, int64_t now_ns)
{
    target->wall = (struct wall){.lead_in_ns = lead_in_ns, .round_ns = now_ns};
    if (!target->channel)
        census_take(target);
    memset(target->threads.paces, PACE_EVERY_ROUND, target->threads.limit);
}

void wall_close_accounts(struct target *target)
{
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        account_close(target, &thread->account);
    target->wall.is_for_history = false;
    target->wall.pass = PASS_NONE;
}
