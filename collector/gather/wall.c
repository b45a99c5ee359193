/* The wall profile's rounds while a request is watching. */
#include "collector/gather/wall_private.h"

#include "collector/gather/census.h"
#include "collector/gather/inspect.h"

enum {
    SETTLE_INTERVAL_NS = 250 * MILLISECOND_NS,
    IDLE_SETTLE_EVERY = 16,      /* bounds what is lost if the process is killed */
    IDLE_THREADS_PER_ROUND = 96, /* past this many, idle threads take turns */
    ROUND_GAP_NS_MAX = SECOND_NS,
    LEAD_IN_NS_MAX = SECOND_NS,
    SLICE_GAP_NS = 2 * MILLISECOND_NS, /* between the parts of one of the history's rounds */
};

static void visit(struct target *target, struct target_thread *thread, int64_t now_ns,
                  bool settling, bool settling_idle)
{
    const struct account *const account = &thread->account;
    uint8_t *const pace = wall_pace_of(target, thread);
    if (thread->tid == 0) {
        *pace = PACE_EVERY_ROUND;
        return;
    }
    wall_update_account(target, thread, now_ns);
    if (!account->open)
        *pace = PACE_EVERY_ROUND;
    else if (settling)
        *pace = account->active ? PACE_EVERY_ROUND : PACE_IDLE;
    else if (account->active && *pace == PACE_IDLE)
        *pace = PACE_IDLE_BUT_RAN;
    /* On a busy machine, one that naps can be found waiting for a CPU many times in a row. */
    const bool unseen = !account->asleep && !account->sleeping && !account->first;
    if (settling && account->open && (settling_idle || (account->active && !unseen)))
        wall_settle(target, thread);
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
    const int64_t excess_ns = MAXIMUM(wall->debt_ns - WALL_BURST_NS, budget_ns);
    const int64_t gap_ns = MINIMUM(wall->period_ns * excess_ns / budget_ns, ROUND_GAP_NS_MAX);
    wall->debt_ns = MINIMUM(MAXIMUM(wall->debt_ns - excess_ns, 0), WALL_BURST_NS);
    wall->wanted_ns += wall->period_ns;
    wall->allowed_ns += gap_ns;
    wall->next_round_ns =
        now_ns + gap_ns * 3 / 4 + (int64_t)(hash_word((uint64_t)now_ns) % (uint64_t)(gap_ns / 2));
}

/* A window opens before the gatherer hears of it, on a busy machine long before. So what the first
 * round finds is drawn back over a lead-in, of which each request keeps its own part. A process
 * that was never unwatched was born within the window. */
static void begin_watching(struct target *target, int64_t period_ns)
{
    struct wall *const wall = &target->wall;
    int64_t history_until_ns = 0;
    if (wall->is_for_history) {
        wall_history_do_round(target);
        wall_close_accounts(target);
        history_until_ns = wall->round_ns;
    }
    const int64_t now_ns = monotonic_ns();
    wall_begin(target,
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
        wall_history_tick(target, routine);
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

void wall_flush(struct target *target, const struct flush *flush)
{
    struct wall *const wall = &target->wall;
    if (wall->period_ns == 0) {
        wall_history_flush(target, flush);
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
