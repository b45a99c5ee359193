/* The wall profile's rounds while no request is watching: about one a second, for the history. */
#include "collector/base/time_budget.h"
#include "collector/gather/census.h"
#include "collector/gather/inspect.h"
#include "collector/gather/wall_private.h"

#include <string.h>

enum {
    /* The rounds have no wake-ups of their own. Each is at the last routine before this. */
    HISTORY_GAP_NS = 1050 * MILLISECOND_NS,
    HISTORY_AGE_NS_MIN = 500 * MILLISECOND_NS, /* so that short-lived processes cost nothing */
    HISTORY_TIME_DIVISOR = 1000,               /* they may take this part of the time */
    CLOCK_NOISE_NS = 2 * MICROSECOND_NS,       /* less than it takes to wake and sleep again */
    /* The gatherer holds a lock that the host's fork needs, so a long round is done in slices. */
    SLICE_NS = 5 * MILLISECOND_NS,
};

#define HISTORY_GAP_NS_MAX (3 * SECOND_NS) /* whatever that costs */
#define HISTORY_LEAD_IN_NS_MAX (2 * SECOND_NS)
#define LAG_NOTE_GAP_NS (6 * SECOND_NS)       /* the history holds a note for the 10 s before it */
#define UNFOLLOWED_SETTLE_NS (10 * SECOND_NS) /* for the threads that stand still */

/* Returns by how much its clock has moved. */
static int64_t visit_for_history(struct target *target, struct target_thread *thread,
                                 int64_t now_ns)
{
    struct account *const account = &thread->account;
    const int64_t before_ns = account->cpu_ns;
    const bool was_open = account->open;
    wall_catch_up(target, account);
    wall_update_account(target, thread, now_ns);
    if (account->active) {
        account->ran_ns = target->wall.ran_ns = now_ns;
        wall_settle(target, thread);
    }
    *wall_pace_of(target, thread) =
        account->open && now_ns - account->ran_ns > RECENTLY_RAN_NS ? PACE_IDLE : PACE_EVERY_ROUND;
    return was_open && account->open ? account->cpu_ns - before_ns : 0;
}

static void begin_pass(struct wall *wall, enum history_pass pass)
{
    wall->pass = pass;
    wall->cursor = 0;
}

/* It may replace a round that is under way. */
static void begin_history_round(struct target *target)
{
    struct wall *const wall = &target->wall;
    struct cpu_times times;
    census_match_slots(target);
    wall->process_cpu_ns = target->operations->read_times(target, &times) ? times.exact_ns : -1;
    wall->began_ns = monotonic_ns();
    begin_pass(wall, PASS_RECENT);
}

static void settle_if_idle(struct target *target, struct target_thread *thread)
{
    wall_catch_up(target, &thread->account);
    if (thread->account.open && !thread->account.active)
        wall_settle(target, thread);
}

static bool is_in_pass(struct target *target, uint32_t index)
{
    const struct wall *const wall = &target->wall;
    const struct target_thread *const thread = &target->threads.entries[index];
    const bool is_idle = target->threads.paces[index] == PACE_IDLE;
    if (wall->pass == PASS_RECENT)
        return !is_idle && thread->tid != 0;
    return thread->tid != 0 && (wall->pass == PASS_SETTLE ||
                                (is_idle && thread->account.inspected_ns < wall->began_ns));
}

/* Returns whether it reached the end. A null budget is no limit. */
static bool continue_pass(struct target *target, int64_t now_ns, struct time_budget *budget)
{
    struct wall *const wall = &target->wall;
    for (; wall->cursor < target->threads.limit; wall->cursor++) {
        struct target_thread *const thread = &target->threads.entries[wall->cursor];
        if (!is_in_pass(target, wall->cursor))
            continue;
        if (budget && !time_budget_allows(budget))
            return false;
        if (wall->pass == PASS_SETTLE)
            settle_if_idle(target, thread);
        else if (wall->pass == PASS_RECENT)
            wall->explained_ns += visit_for_history(target, thread, now_ns);
        else
            visit_for_history(target, thread, now_ns);
    }
    return true;
}

/* Threads that have run lately are visited first. If their clocks account for the process's, none
 * of the others has run. Returns whether the visits are over. */
static bool continue_visits(struct target *target, int64_t now_ns, struct time_budget *budget)
{
    struct wall *const wall = &target->wall;
    if (wall->pass == PASS_RECENT) {
        if (!continue_pass(target, now_ns, budget))
            return false;
        if (wall->process_cpu_ns < 0 ||
            llabs(wall->process_cpu_ns - wall->explained_ns) > CLOCK_NOISE_NS)
            begin_pass(wall, PASS_IDLE);
    }
    if (wall->pass == PASS_IDLE && !continue_pass(target, now_ns, budget))
        return false;
    /* The noise of taking the profiler's own time out would add up. */
    if (wall->pass == PASS_IDLE || target->unwinder.space.is_own)
        wall->explained_ns = MAXIMUM(wall->process_cpu_ns, 0);
    wall->round_ns = wall->still_ns = wall->began_ns;
    wall->rounds++;
    wall->pass = PASS_NONE;
    return true;
}

void wall_settle_idle(struct target *target)
{
    struct wall *const wall = &target->wall;
    if (!wall->is_for_history || wall->idle_settled_ns == wall->still_ns)
        return;
    wall->idle_settled_ns = wall->still_ns;
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        settle_if_idle(target, thread);
}

/* For a request, which needs every thread's time up to now. */
void wall_history_do_round(struct target *target)
{
    begin_history_round(target);
    continue_visits(target, target->wall.began_ns, NULL);
    wall_settle_idle(target);
}

static void begin_history(struct target *target, int64_t now_ns)
{
    const int64_t unwatched_ns = target->wall.unwatched_ns;
    wall_begin(target, MAXIMUM(target->opened_ns, now_ns - HISTORY_LEAD_IN_NS_MAX), now_ns);
    target->wall.unwatched_ns = unwatched_ns;
    target->wall.is_for_history = true;
}

static bool idle_are_due(const struct target *target)
{
    const struct wall *const wall = &target->wall;
    /* A process that is killed takes along what it has not sent. An idle one must wake nobody. */
    if (target->gatherer->sink_outlives_targets &&
        wall->still_ns - wall->ran_ns < UNFOLLOWED_SETTLE_NS)
        return true;
    return target->gatherer->demand.history == HISTORY_FOLLOWED || wall->rounds == 1 ||
           wall->still_ns - wall->idle_settled_ns >= UNFOLLOWED_SETTLE_NS;
}

static void do_slice(struct target *target, int64_t now_ns)
{
    struct wall *const wall = &target->wall;
    struct time_budget budget = time_budget_begin(SLICE_NS);
    if (wall->pass != PASS_SETTLE) {
        /* The first round reads every stack, however idle the threads are. */
        const bool is_charged = wall->rounds > 0;
        const int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        const bool is_over = continue_visits(target, now_ns, &budget);
        wall->debt_ns += is_charged ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns : 0;
        if (!is_over)
            return;
        wall->debt_ns = MINIMUM(MAXIMUM(wall->debt_ns, 0), 2 * WALL_BURST_NS);
        if (!idle_are_due(target))
            return;
        begin_pass(wall, PASS_SETTLE);
    }
    if (continue_pass(target, now_ns, &budget)) {
        wall->idle_settled_ns = wall->still_ns;
        wall->pass = PASS_NONE;
    }
}

static void explain_lag(struct target *target)
{
    target_note(target, PROFILE_WALL,
                "process %d has so many busy threads that the history has looked at them only "
                "every %d s, to bound the cost",
                target->pid, (int)(HISTORY_GAP_NS_MAX / SECOND_NS));
}

static void tick_history(struct target *target, int64_t now_ns)
{
    struct wall *const wall = &target->wall;
    const int64_t paid_ns = (now_ns - wall->round_ns) / HISTORY_TIME_DIVISOR;
    const bool is_in_debt = wall->debt_ns - paid_ns > WALL_BURST_NS;
    if (wall->rounds > 0 &&
        target->routine_ns <= wall->round_ns + (is_in_debt ? HISTORY_GAP_NS_MAX : HISTORY_GAP_NS))
        return;
    wall->has_lagged |= is_in_debt;
    if (is_in_debt && now_ns - wall->lag_noted_ns >= LAG_NOTE_GAP_NS) {
        wall->lag_noted_ns = now_ns;
        explain_lag(target);
    }
    wall->debt_ns -= paid_ns;
    begin_history_round(target);
    do_slice(target, wall->began_ns);
}

/* The history carries on with the request's accounts. */
static void pass_to_history(struct target *target)
{
    struct wall *const wall = &target->wall;
    FOR_EACH_TARGET_THREAD (thread, &target->threads) {
        struct account *const account = &thread->account;
        if (!account->open)
            continue;
        stack_request_end(target, &account->request, false);
        wall_settle(target, thread);
    }
    memset(target->threads.paces, PACE_EVERY_ROUND, target->threads.limit);
    wall->is_for_history = true;
    wall->debt_ns = 0;
}

void wall_history_tick(struct target *target, bool routine)
{
    struct wall *const wall = &target->wall;
    const int64_t now_ns = target->gatherer->now_ns;
    const bool has_history = target->gatherer->demand.history != HISTORY_OFF;
    if (wall->period_ns > 0 && has_history)
        pass_to_history(target);
    else if (wall->period_ns > 0 || (wall->is_for_history && !has_history))
        wall_close_accounts(target);
    /* The first visit may be late, as when the process was stopped before it. */
    if (wall->unwatched_ns == 0)
        wall->unwatched_ns = wall->period_ns > 0 ? now_ns : target->opened_ns;
    wall->period_ns = 0;
    if (routine && has_history && !wall->is_for_history &&
        now_ns - target->opened_ns >= HISTORY_AGE_NS_MIN)
        begin_history(target, now_ns);
    if (wall->pass != PASS_NONE) {
        census_match_slots(target);
        do_slice(target, monotonic_ns());
    } else if (routine && wall->is_for_history) {
        tick_history(target, now_ns);
    }
}

/* Reads only clocks, since the stacks may be another program's by now. */
static void settle_at_goodbye(struct target *target)
{
    FOR_EACH_TARGET_THREAD (thread, &target->threads) {
        struct account *const account = &thread->account;
        if (!account->open)
            continue;
        const int64_t cpu_ns = target->operations->thread_cpu_ns(target, thread->tid);
        if (cpu_ns < 0) {
            wall_thread_ended(target, thread, 0);
            continue;
        }
        wall_catch_up(target, account);
        const bool has_run = cpu_ns != account->cpu_ns;
        if (has_run)
            account_wake(target, account);
        account->cpu_ns = cpu_ns;
        account_advance(account, target->wall.ending_ns);
        /* If the process goes on after all, the next round inspects it. */
        account->asleep &= !has_run;
        *wall_pace_of(target, thread) = PACE_EVERY_ROUND;
        wall_settle(target, thread);
    }
}

void wall_history_flush(struct target *target, const struct flush *flush)
{
    struct wall *const wall = &target->wall;
    if (flush->round == 0) {
        if (wall->is_for_history)
            settle_at_goodbye(target);
    } else if (target->gatherer->demand.history != HISTORY_OFF &&
               !flush_is_unhurried(flush, PROFILE_WALL)) {
        if (!wall->is_for_history)
            begin_history(target, monotonic_ns());
        if (wall->rounds == 0)
            wall_history_do_round(target);
        wall_history_do_round(target);
    }
    if (wall->is_for_history && wall->any_hidden)
        inspect_explain_hidden(target, PROFILE_WALL, false);
    if (wall->has_lagged)
        explain_lag(target);
    wall->has_lagged &= wall->debt_ns > WALL_BURST_NS;
}
