/* A thread whose CPU clock has stood still is where it was, so most inspections only read that
 * clock. The time between two of them goes half to what each found. */
#include "collector/gather/wall.h"

#include "collector/base/time_budget.h"
#include "collector/gather/census.h"
#include "collector/gather/inspect.h"

#include <string.h>

enum {
    SETTLE_INTERVAL_NS = 250 * MILLISECOND_NS,
    IDLE_SETTLE_EVERY = 16,      /* bounds what is lost if the process is killed */
    IDLE_THREADS_PER_ROUND = 96, /* past this many, idle threads take turns */
    BURST_NS = 40 * MILLISECOND_NS,
    ROUND_GAP_NS_MAX = SECOND_NS,
    LEAD_IN_NS_MAX = SECOND_NS,

    /* The history's rounds have no wake-ups of their own. Each is at the last routine before this.
     */
    HISTORY_GAP_NS = 1050 * MILLISECOND_NS,
    HISTORY_AGE_NS_MIN = 500 * MILLISECOND_NS, /* so that short-lived processes cost nothing */
    HISTORY_TIME_DIVISOR = 1000,               /* they may take this part of the time */
    CLOCK_NOISE_NS = 2 * MICROSECOND_NS,       /* less than it takes to wake and sleep again */
    /* The gatherer holds a lock that the host's fork needs, so a long round is done in slices. */
    SLICE_NS = 5 * MILLISECOND_NS,
    SLICE_GAP_NS = 2 * MILLISECOND_NS,
};

#define HISTORY_GAP_NS_MAX (3 * SECOND_NS) /* whatever that costs */
#define HISTORY_LEAD_IN_NS_MAX (2 * SECOND_NS)
#define LAG_NOTE_GAP_NS (6 * SECOND_NS) /* the history holds a note for the 10 s before it */
#define RECENTLY_RAN_NS (3 * SECOND_NS)
#define UNFOLLOWED_SETTLE_NS (10 * SECOND_NS) /* for the threads that stand still */

/* An idle thread that has run keeps its slow pace until a settlement or a CPU sample. Otherwise its
 * short waits would be found at the slow pace and weighed at the quick one. */
enum pace { PACE_EVERY_ROUND, PACE_IDLE, PACE_IDLE_BUT_RAN };

static uint8_t *pace_of(struct target *target, const struct target_thread *thread)
{
    return &target->threads.paces[thread - target->threads.entries];
}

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
static void catch_up(struct target *target, struct account *account)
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

static void settle(struct target *target, struct target_thread *thread)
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
    catch_up(target, account);
    if (account->open) {
        const int64_t end_ns = time_ns ? time_ns : (account->inspected_ns + monotonic_ns()) / 2;
        account->cpu_ns += account->asleep ? 0 : MAXIMUM(end_ns - account->inspected_ns, 0);
        /* Much can happen between two of the history's rounds. */
        if (target->wall.is_for_history && account->asleep)
            account->cpu_ns =
                MAXIMUM(account->cpu_ns, account->start_cpu_ns + sampled_cpu_ns(account));
        account_advance(account, end_ns);
        settle(target, thread);
    }
    account_free(target, account);
    *pace_of(target, thread) = PACE_EVERY_ROUND; /* for the next thread in its place */
}

void wall_take_cpu(struct target *target, struct target_thread *thread, struct saved_stack *stack,
                   int64_t weight_ns)
{
    struct account *const account = &thread->account;
    if (account->open) {
        catch_up(target, account);
        account_wake(target, account);
        *pace_of(target, thread) = PACE_EVERY_ROUND;
    }
    account_set_running(target, account, stack, account->open ? weight_ns : 0);
}

void wall_take_answer(struct target *target, struct target_thread *thread,
                      const struct stack_answer *answer)
{
    struct account *const account = &thread->account;
    if (!account->open || account->request == NO_REQUEST)
        return;
    target_end_request(target, account->slot, &account->request, false);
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
    target_end_request(target, account->slot, &account->request, false);
    account->slot = thread->slot;
    target->wall.any_hidden |= finding == FOUND_HIDDEN;
    if (finding == FOUND_HIDDEN && may_signal(target))
        account->request = target->operations->request_stack(target, thread, AT_ONCE);
    if (finding == FOUND_ASLEEP || (finding == FOUND_HIDDEN && account->request == NO_REQUEST))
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
    account->request = NO_REQUEST;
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

static void update_account(struct target *target, struct target_thread *thread, int64_t now_ns)
{
    struct account *const account = &thread->account;
    const int64_t cpu_ns = target->operations->thread_cpu_ns(target, thread->tid);
    const bool unasked = may_signal(target) && !account->sleeping && account->request == NO_REQUEST;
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

static void visit(struct target *target, struct target_thread *thread, int64_t now_ns,
                  bool settling, bool settling_idle)
{
    const struct account *const account = &thread->account;
    uint8_t *const pace = pace_of(target, thread);
    if (thread->tid == 0) {
        *pace = PACE_EVERY_ROUND;
        return;
    }
    update_account(target, thread, now_ns);
    if (!account->open)
        *pace = PACE_EVERY_ROUND;
    else if (settling)
        *pace = account->active ? PACE_EVERY_ROUND : PACE_IDLE;
    else if (account->active && *pace == PACE_IDLE)
        *pace = PACE_IDLE_BUT_RAN;
    /* On a busy machine, one that naps can be found waiting for a CPU many times in a row. */
    const bool unseen = !account->asleep && !account->sleeping && !account->first;
    if (settling && account->open && (settling_idle || (account->active && !unseen)))
        settle(target, thread);
}

static void visit_all(struct target *target, bool settling, bool settling_idle)
{
    struct wall *const wall = &target->wall;
    const struct thread_table *const table = &target->threads;
    census_match_slots(target);
    const uint32_t turns = 1 + wall->idle_count / IDLE_THREADS_PER_ROUND;
    const int64_t now_ns = monotonic_ns();
    uint32_t countdown = wall->rounds % turns;
    wall->idle_count = 0;
    for (uint32_t index = 0; index < table->limit; index++) {
        const bool its_turn = countdown == 0;
        countdown = (its_turn ? turns : countdown) - 1;
        if (table->paces[index] == PACE_EVERY_ROUND || its_turn || settling_idle ||
            (settling && table->paces[index] == PACE_IDLE_BUT_RAN))
            visit(target, &table->entries[index], now_ns, settling, settling_idle);
        wall->idle_count += table->paces[index] != PACE_EVERY_ROUND;
    }
    wall->round_ns = now_ns;
}

/* Rounds are spaced out to keep within their budget. The gaps vary, so that no loop of the
 * process's can keep step with them. */
static void do_round(struct target *target, int64_t now_ns)
{
    struct wall *const wall = &target->wall;
    const int64_t budget_ns = target->operations->wall_round_ns;
    const int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    const bool settling = now_ns >= wall->next_settle_ns;
    if (settling) {
        wall->next_settle_ns = now_ns + SETTLE_INTERVAL_NS;
        wall->settlements++;
    }
    visit_all(target, settling, settling && wall->settlements % IDLE_SETTLE_EVERY == 0);
    /* The first round reads every stack, however idle the threads are. */
    if (wall->rounds++ > 0)
        wall->debt_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    const int64_t excess_ns = MAXIMUM(wall->debt_ns - BURST_NS, budget_ns);
    const int64_t gap_ns = MINIMUM(wall->period_ns * excess_ns / budget_ns, ROUND_GAP_NS_MAX);
    wall->debt_ns = MINIMUM(MAXIMUM(wall->debt_ns - excess_ns, 0), BURST_NS);
    wall->wanted_ns += wall->period_ns;
    wall->allowed_ns += gap_ns;
    wall->next_round_ns =
        now_ns + gap_ns * 3 / 4 + (int64_t)(hash_word((uint64_t)now_ns) % (uint64_t)(gap_ns / 2));
}

static void begin(struct target *target, int64_t lead_in_ns, int64_t now_ns)
{
    target->wall = (struct wall){.lead_in_ns = lead_in_ns, .round_ns = now_ns};
    if (!target->channel)
        census_take(target);
    memset(target->threads.paces, PACE_EVERY_ROUND, target->threads.limit);
}

static void close_accounts(struct target *target)
{
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        account_close(target, &thread->account);
    target->wall.is_for_history = false;
    target->wall.pass = PASS_NONE;
}

/* Returns by how much its clock has moved. */
static int64_t visit_for_history(struct target *target, struct target_thread *thread,
                                 int64_t now_ns)
{
    struct account *const account = &thread->account;
    const int64_t before_ns = account->cpu_ns;
    const bool was_open = account->open;
    catch_up(target, account);
    update_account(target, thread, now_ns);
    if (account->active) {
        account->ran_ns = target->wall.ran_ns = now_ns;
        settle(target, thread);
    }
    *pace_of(target, thread) =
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
    catch_up(target, &thread->account);
    if (thread->account.open && !thread->account.active)
        settle(target, thread);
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
static void do_whole_history_round(struct target *target)
{
    begin_history_round(target);
    continue_visits(target, target->wall.began_ns, NULL);
    wall_settle_idle(target);
}

static void begin_history(struct target *target, int64_t now_ns)
{
    const int64_t unwatched_ns = target->wall.unwatched_ns;
    begin(target, MAXIMUM(target->opened_ns, now_ns - HISTORY_LEAD_IN_NS_MAX), now_ns);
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
        wall->debt_ns = MINIMUM(MAXIMUM(wall->debt_ns, 0), 2 * (int64_t)BURST_NS);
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
    const bool is_in_debt = wall->debt_ns - paid_ns > BURST_NS;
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
        target_end_request(target, account->slot, &account->request, false);
        settle(target, thread);
    }
    memset(target->threads.paces, PACE_EVERY_ROUND, target->threads.limit);
    wall->is_for_history = true;
    wall->debt_ns = 0;
}

static void tick_unwatched(struct target *target, bool routine)
{
    struct wall *const wall = &target->wall;
    const int64_t now_ns = target->gatherer->now_ns;
    const bool has_history = target->gatherer->demand.history != HISTORY_OFF;
    if (wall->period_ns > 0 && has_history)
        pass_to_history(target);
    else if (wall->period_ns > 0 || (wall->is_for_history && !has_history))
        close_accounts(target);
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

/* A window opens before the gatherer hears of it, on a busy machine long before. So what the first
 * round finds is drawn back over a lead-in, of which each request keeps its own part. A process
 * that was never unwatched was born within the window. */
static void begin_watching(struct target *target, int64_t period_ns)
{
    struct wall *const wall = &target->wall;
    int64_t history_until_ns = 0;
    if (wall->is_for_history) {
        do_whole_history_round(target);
        close_accounts(target);
        history_until_ns = wall->round_ns;
    }
    const int64_t now_ns = monotonic_ns();
    begin(target,
          wall->unwatched_ns != 0 ? MAXIMUM(wall->unwatched_ns, now_ns - LEAD_IN_NS_MAX)
                                  : MINIMUM(target->opened_ns, now_ns),
          now_ns - period_ns);
    wall->history_until_ns = history_until_ns;
    wall->next_round_ns = now_ns;
    wall->next_settle_ns = now_ns; /* which tells the idle from the rest */
}

int64_t wall_tick(struct target *target, bool routine)
{
    struct wall *const wall = &target->wall;
    const int hz = target->gatherer->demand.hz[PROFILE_WALL];
    if (hz <= 0) {
        tick_unwatched(target, routine);
        return wall->pass == PASS_NONE ? NO_DEADLINE : monotonic_ns() + SLICE_GAP_NS;
    }
    const int64_t period_ns = SECOND_NS / hz;
    if (wall->period_ns == 0)
        begin_watching(target, period_ns);
    const int64_t now_ns = monotonic_ns();
    if (period_ns < wall->period_ns)
        wall->next_round_ns = now_ns;
    wall->period_ns = period_ns;
    if (now_ns >= wall->next_round_ns)
        do_round(target, now_ns);
    return wall->next_round_ns;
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
        catch_up(target, account);
        const bool has_run = cpu_ns != account->cpu_ns;
        if (has_run)
            account_wake(target, account);
        account->cpu_ns = cpu_ns;
        account_advance(account, target->wall.ending_ns);
        /* If the process goes on after all, the next round inspects it. */
        account->asleep &= !has_run;
        *pace_of(target, thread) = PACE_EVERY_ROUND;
        settle(target, thread);
    }
}

static void flush_history(struct target *target, const struct flush *flush)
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
            do_whole_history_round(target);
        do_whole_history_round(target);
    }
    if (wall->is_for_history && wall->any_hidden)
        inspect_explain_hidden(target, PROFILE_WALL, false);
    if (wall->has_lagged)
        explain_lag(target);
    wall->has_lagged &= wall->debt_ns > BURST_NS;
}

void wall_flush(struct target *target, const struct flush *flush)
{
    struct wall *const wall = &target->wall;
    if (wall->period_ns == 0) {
        flush_history(target, flush);
        return;
    }
    visit_all(target, true, true);
    if (wall->any_hidden)
        inspect_explain_hidden(target, PROFILE_WALL, target->gatherer->demand.signal);
    if (wall->allowed_ns > wall->wanted_ns * 3 / 2)
        target_note(target, PROFILE_WALL,
                    "process %d has so many busy threads that they were looked at %lld "
                    "times a second, to bound the cost; a higher hz allows more",
                    target->pid,
                    (long long)(SECOND_NS / wall->period_ns * wall->wanted_ns / wall->allowed_ns));
    wall->wanted_ns = wall->allowed_ns = 0;
}
