/* A thread whose CPU clock has stood still is where it was, so most inspections only read that
 * clock. The time between two of them goes half to what each found. */
#include "collector/gather/wall.h"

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
};

/* An idle thread that has run keeps its slow pace until a settlement or a CPU sample. Otherwise its
 * short waits would be found at the slow pace and weighed at the quick one. */
enum pace { PACE_EVERY_ROUND, PACE_IDLE, PACE_IDLE_BUT_RAN };

static uint8_t *pace_of(struct target *target, const struct target_thread *thread)
{
    return &target->threads.paces[thread - target->threads.entries];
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
    saved_stack_emit(target, seen ? seen : unsampled,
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

void wall_thread_ended(struct target *target, struct target_thread *thread, int64_t time_ns)
{
    struct account *const account = &thread->account;
    if (account->open) {
        const int64_t end_ns = time_ns ? time_ns : (account->inspected_ns + monotonic_ns()) / 2;
        account->cpu_ns += account->asleep ? 0 : MAXIMUM(end_ns - account->inspected_ns, 0);
        account_advance(account, end_ns);
        settle(target, thread);
    }
    account_free(target, account);
}

void wall_take_cpu(struct target *target, struct target_thread *thread, struct saved_stack *stack,
                   int64_t weight_ns)
{
    struct account *const account = &thread->account;
    if (account->open) {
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
    return target->gatherer->demand.signal && target->channel;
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

/* A window opens before the gatherer hears of it, on a busy machine long before. So what the first
 * round finds is drawn back over a lead-in, of which each request keeps its own part. A process
 * that was never unwatched was born within the window. */
static void begin(struct target *target, int64_t period_ns, int64_t now_ns)
{
    const int64_t unwatched_ns = target->wall.unwatched_ns;
    target->wall = (struct wall){
        .lead_in_ns = unwatched_ns != 0 ? MAXIMUM(unwatched_ns, now_ns - LEAD_IN_NS_MAX)
                                        : MINIMUM(target->opened_ns, now_ns),
        .round_ns = now_ns - period_ns,
        .next_round_ns = now_ns,
        .next_settle_ns = now_ns, /* which tells the idle from the rest */
    };
    if (!target->channel)
        census_take(target);
    memset(target->threads.paces, PACE_EVERY_ROUND, target->threads.limit);
}

int64_t wall_tick(struct target *target)
{
    struct wall *const wall = &target->wall;
    const int hz = target->gatherer->demand.hz[PROFILE_WALL];
    if (hz <= 0) {
        if (wall->period_ns > 0)
            FOR_EACH_TARGET_THREAD (thread, &target->threads)
                account_close(target, &thread->account);
        /* The first visit may be late, as when the process was stopped before it. */
        if (wall->unwatched_ns == 0)
            wall->unwatched_ns = wall->period_ns > 0 ? target->gatherer->now_ns : target->opened_ns;
        wall->period_ns = 0;
        return NO_DEADLINE;
    }
    const int64_t now_ns = monotonic_ns(), period_ns = SECOND_NS / hz;
    if (wall->period_ns == 0)
        begin(target, period_ns, now_ns);
    else if (period_ns < wall->period_ns)
        wall->next_round_ns = now_ns;
    wall->period_ns = period_ns;
    if (now_ns >= wall->next_round_ns)
        do_round(target, now_ns);
    return wall->next_round_ns;
}

void wall_flush(struct target *target)
{
    struct wall *const wall = &target->wall;
    if (wall->period_ns == 0)
        return;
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
