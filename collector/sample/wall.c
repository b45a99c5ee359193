/* A thread whose CPU clock has stood still is where it was, so most looks are one system call. The
 * time between two looks goes half to what each of them found. */
#include "collector/sample/wall.h"

#include "collector/base/clock.h"
#include "collector/sample/account.h"
#include "collector/sample/ask.h"
#include "collector/sample/look.h"

#include <string.h>

enum {
    SETTLE_INTERVAL_NS = 250 * MILLISECOND_NS,
    IDLE_SETTLE_EVERY = 16,    /* bounds what is lost if the process is killed */
    IDLE_LOOKS_PER_ROUND = 96, /* past this many, idle threads take turns */
    /* Rounds are spaced out so that each one asked for costs this much on average. */
    ROUND_BUDGET_NS = 300 * MICROSECOND_NS,
    BURST_NS = 40 * MILLISECOND_NS,
    ROUND_GAP_NS_MAX = SECOND_NS,
    LEAD_IN_NS_MAX = SECOND_NS,
    HINTS = 1 << 13,
};

/* A thread that stirs keeps its slow pace until a settlement or a CPU sample. Otherwise its short
 * waits would be found at the slow pace and weighed at the quick one. */
enum pace { PACE_EVERY_ROUND, PACE_IDLE, PACE_STIRRED };

static struct {
    struct account *accounts; /* by slot */
    uint16_t *hints;          /* by tid: the slot that it was last found in */
    uint8_t *paces;     /* by slot, and apart, so that passing idle threads touches little memory */
    bool *lead_in_owed; /* by slot */
    int64_t period_ns;  /* 0 while nobody is watching */
    bool may_signal;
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
} wall;

#define TABLES_BYTES                                                                               \
    (THREADS_MAX * (sizeof *wall.accounts + sizeof *wall.paces + sizeof *wall.lead_in_owed) +      \
     HINTS * sizeof *wall.hints)

static bool open_tables(void)
{
    if (!wall.accounts && (wall.accounts = pages_allocate(TABLES_BYTES))) {
        wall.hints = (uint16_t *)(wall.accounts + THREADS_MAX);
        wall.paces = (uint8_t *)(wall.hints + HINTS);
        wall.lead_in_owed = (bool *)(wall.paces + THREADS_MAX);
    }
    return wall.accounts;
}

/* A thread that was awake at the first round had no stack yet, so it gets the first one since. */
static void pay_lead_in(struct collection *collection, const struct account *account)
{
    const struct kept *const seen = account->first ? account->first : account->running;
    struct kept *const unsampled =
        seen ? NULL : kept_unsampled(collection, account->start_address, account->labels);
    const bool mostly_ran =
        2 * (account->cpu_ns - account->start_cpu_ns) >= account->looked_ns - account->start_ns;
    const int awake_state = mostly_ran ? STATE_RUNNING : STATE_RUNNABLE;
    struct sample sample = {.kind = PROFILE_WALL,
                            .time_ns = account->start_ns,
                            .values = {account->start_ns - wall.lead_in_ns}};
    memcpy(sample.thread, account->name, sizeof sample.thread);
    kept_emit(collection, seen ? seen : unsampled,
              seen && seen->state != STATE_RUNNING ? seen->state : awake_state, sample);
    kept_free(unsampled);
}

static void settle_account(struct collection *collection, struct account *account)
{
    bool *const owed = &wall.lead_in_owed[account - wall.accounts];
    if (account->looked_ns == account->start_ns)
        return;
    if (*owed)
        pay_lead_in(collection, account);
    *owed = false;
    account_settle(account, collection);
}

static void end_thread(struct collection *collection, struct account *account, int64_t now_ns)
{
    if (account->open) {
        const int64_t half_ns = MAXIMUM(now_ns - account->looked_ns, 0) / 2;
        account->cpu_ns += account->asleep ? 0 : half_ns;
        account_advance(account, account->looked_ns + half_ns);
        settle_account(collection, account);
    }
    account_close(account);
    kept_free(account->running);
    *account = (struct account){0};
}

static struct account *account_of(struct collection *collection, uint32_t slot, pid_t tid,
                                  int64_t now_ns)
{
    struct account *const account = &wall.accounts[slot];
    if (account->tid != tid) {
        end_thread(collection, account, now_ns);
        account->tid = tid;
        wall.hints[tid % HINTS] = (uint16_t)slot;
    }
    return account;
}

static pid_t live_tid(const struct thread *thread)
{
    return thread_state(thread) == THREAD_LIVE ? thread->tid : 0;
}

static struct account *find_account(pid_t tid)
{
    if (!wall.accounts)
        return NULL;
    if (wall.accounts[wall.hints[tid % HINTS]].tid == tid)
        return &wall.accounts[wall.hints[tid % HINTS]];
    for (uint32_t slot = 0; slot < registry_used(); slot++)
        if (wall.accounts[slot].tid == tid)
            return &wall.accounts[slot];
    return NULL;
}

const struct kept *wall_latest_running(pid_t tid)
{
    const struct account *const account = find_account(tid);
    return account ? account->running : NULL;
}

void wall_take(struct collection *collection, const struct sample *sample,
               const struct record *record)
{
    if (record->tid == 0 || record->leaf != MARKER_NONE || !open_tables())
        return;
    struct account *account = find_account(record->tid);
    for (uint32_t slot = 0; !account && slot < registry_used(); slot++)
        if (live_tid(&registry.threads[slot]) == record->tid)
            account = account_of(collection, slot, record->tid, collection->now_ns);
    if (account && sample->kind == PROFILE_CPU) {
        if (account->open) {
            account_wake(account, collection);
            wall.paces[account - wall.accounts] = PACE_EVERY_ROUND;
        }
        account_set_running(account,
                            kept_new(sample, STATE_RUNNING, record->labels, record->generation),
                            account->open ? sample->values[0] : 0);
    } else if (account && account->open && account->timer != NO_TIMER) {
        ask_end(&account->timer);
        account_set_sleeping(account, kept_new(sample, look_wait_of_answer(record).state,
                                               record->labels, record->generation));
    }
}

/* Returns false if the thread has ended. */
static bool observe(struct collection *collection, struct thread *thread, struct account *account,
                    int64_t cpu_ns)
{
    struct look look;
    const enum sight sight = look_at(collection, thread, account->tid, cpu_ns, &look);
    account->cpu_ns = cpu_ns;
    account->asleep = sight != SIGHT_AWAKE;
    if (account->asleep)
        account->slept_cpu_ns = cpu_ns;
    account->labels = thread->labels;
    ask_end(&account->timer);
    wall.any_hidden |= sight == SIGHT_HIDDEN;
    if (sight == SIGHT_HIDDEN && wall.may_signal)
        account->timer = look_ask(collection, thread, account->tid, AT_ONCE);
    if (sight == SIGHT_ASLEEP || (sight == SIGHT_HIDDEN && account->timer == NO_TIMER))
        account_set_sleeping(account, look.stack);
    return sight != SIGHT_GONE;
}

/* After the first round, a new thread is taken to have begun halfway between two. */
static bool open_account(struct collection *collection, struct thread *thread,
                         struct account *account, int64_t cpu_ns, int64_t now_ns)
{
    account->timer = NO_TIMER;
    if (!observe(collection, thread, account, cpu_ns))
        return false;
    if (account->running && account->running->time_ns < wall.round_ns)
        account_set_running(account, NULL, 0);
    account->open = true;
    account->start_address = thread->start_address;
    account->start_ns = account->looked_ns = wall.rounds > 0   ? (wall.round_ns + now_ns) / 2
                                             : account->asleep ? wall.lead_in_ns
                                                               : now_ns;
    wall.lead_in_owed[account - wall.accounts] = wall.rounds == 0 && !account->asleep;
    account->start_cpu_ns = cpu_ns;
    if (!account->asleep) {
        account_wake(account, collection);
        account->start_cpu_ns = MAXIMUM(cpu_ns - (now_ns - account->start_ns), 0);
    }
    return true;
}

static void look(struct collection *collection, struct thread *thread, struct account *account,
                 int64_t now_ns)
{
    const int64_t cpu_ns = clock_ns(thread_cpu_clock(account->tid));
    const bool unasked = wall.may_signal && !account->sleeping && account->timer == NO_TIMER;
    bool alive = cpu_ns >= 0;
    if (alive && !account->open) {
        alive = open_account(collection, thread, account, cpu_ns, now_ns);
    } else if (alive && (cpu_ns != account->cpu_ns || !account->asleep || unasked)) {
        account_wake(account, collection);
        const bool stalled = cpu_ns == account->cpu_ns && !account->asleep;
        account->stalled_ns = stalled ? account->stalled_ns + now_ns - account->looked_ns : 0;
        account_advance(account, (account->looked_ns + now_ns) / 2);
        alive = observe(collection, thread, account, cpu_ns);
    }
    if (!alive) {
        end_thread(collection, account, now_ns);
        return;
    }
    thread_get_name(thread, account->name);
    account_advance(account, now_ns);
}

static void visit(struct collection *collection, uint32_t slot, int64_t now_ns, bool settle,
                  bool settle_idle)
{
    struct thread *const thread = &registry.threads[slot];
    struct account *const account = account_of(collection, slot, live_tid(thread), now_ns);
    if (account->tid != 0)
        look(collection, thread, account, now_ns);
    if (!account->open)
        wall.paces[slot] = PACE_EVERY_ROUND;
    else if (settle)
        wall.paces[slot] = account->active ? PACE_EVERY_ROUND : PACE_IDLE;
    else if (account->active && wall.paces[slot] == PACE_IDLE)
        wall.paces[slot] = PACE_STIRRED;
    /* On a busy machine, one that naps can be found waiting for a CPU many times in a row. */
    const bool unseen = !account->asleep && !account->sleeping && !account->first;
    if (settle && account->open && (settle_idle || (account->active && !unseen)))
        settle_account(collection, account);
}

static void look_at_all(struct collection *collection, bool settle, bool settle_idle)
{
    const uint32_t turns = 1 + wall.idle_count / IDLE_LOOKS_PER_ROUND;
    const int64_t now_ns = monotonic_ns();
    uint32_t countdown = wall.rounds % turns;
    wall.idle_count = 0;
    for (uint32_t slot = 0, used = registry_used(); slot < used; slot++) {
        const bool its_turn = countdown == 0;
        countdown = (its_turn ? turns : countdown) - 1;
        if (wall.paces[slot] == PACE_EVERY_ROUND || its_turn || settle_idle ||
            (settle && wall.paces[slot] == PACE_STIRRED))
            visit(collection, slot, now_ns, settle, settle_idle);
        wall.idle_count += wall.paces[slot] != PACE_EVERY_ROUND;
    }
    wall.round_ns = now_ns;
}

/* The gaps vary, so that no loop of the host's can keep step with them. */
static void do_round(struct collection *collection, int64_t now_ns)
{
    const int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    const bool settle = now_ns >= wall.next_settle_ns;
    if (settle) {
        wall.next_settle_ns = now_ns + SETTLE_INTERVAL_NS;
        wall.settlements++;
    }
    look_at_all(collection, settle, settle && wall.settlements % IDLE_SETTLE_EVERY == 0);
    /* The first round reads every stack, however idle the threads are. */
    if (wall.rounds++ > 0)
        wall.debt_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    const int64_t excess_ns = MAXIMUM(wall.debt_ns - BURST_NS, ROUND_BUDGET_NS);
    const int64_t gap_ns = MINIMUM(wall.period_ns * excess_ns / ROUND_BUDGET_NS, ROUND_GAP_NS_MAX);
    wall.debt_ns = MINIMUM(MAXIMUM(wall.debt_ns - excess_ns, 0), BURST_NS);
    wall.wanted_ns += wall.period_ns;
    wall.allowed_ns += gap_ns;
    wall.next_round_ns =
        now_ns + gap_ns * 3 / 4 + (int64_t)(hash_word((uint64_t)now_ns) % (uint64_t)(gap_ns / 2));
}

/* A window opens before the collector hears of it, on a busy machine long before. So what the
 * first round finds is drawn back over a lead-in, of which each request keeps its own part. A
 * process that was never unwatched was born within the window. */
static void begin(int64_t now_ns)
{
    wall.round_ns = now_ns - wall.period_ns;
    wall.lead_in_ns = wall.unwatched_ns != 0 ? MAXIMUM(wall.unwatched_ns, now_ns - LEAD_IN_NS_MAX)
                                             : wall.round_ns;
    wall.unwatched_ns = 0;
    wall.next_round_ns = now_ns;
    wall.next_settle_ns = now_ns; /* which tells the idle from the rest */
    wall.debt_ns = wall.wanted_ns = wall.allowed_ns = 0;
    wall.rounds = wall.settlements = wall.idle_count = 0;
    wall.any_hidden = false;
    memset(wall.paces, PACE_EVERY_ROUND, registry_used());
}

static void close_accounts(void)
{
    for (uint32_t slot = 0; wall.period_ns > 0 && slot < registry_used(); slot++)
        account_close(&wall.accounts[slot]);
    wall.period_ns = 0;
}

int64_t wall_tick(struct collection *collection, const struct demand *demand)
{
    if (demand->hz[PROFILE_WALL] <= 0 || !open_tables()) {
        close_accounts();
        if (wall.unwatched_ns == 0)
            wall.unwatched_ns = collection->now_ns;
        return NO_DEADLINE;
    }
    const int64_t now_ns = monotonic_ns();
    const bool begins = wall.period_ns == 0;
    const int64_t period_ns = SECOND_NS / demand->hz[PROFILE_WALL];
    if (period_ns < wall.period_ns)
        wall.next_round_ns = now_ns;
    wall.period_ns = period_ns;
    wall.may_signal = demand->signal;
    if (begins)
        begin(now_ns);
    if (now_ns >= wall.next_round_ns)
        do_round(collection, now_ns);
    return wall.next_round_ns;
}

void wall_flush(struct collection *collection)
{
    if (wall.period_ns == 0)
        return;
    look_at_all(collection, true, true);
    if (wall.any_hidden)
        look_explain_hidden(collection, PROFILE_WALL, wall.may_signal);
    if (wall.allowed_ns > wall.wanted_ns * 3 / 2)
        sink_note(&collection->sink, PROFILE_WALL,
                  "process %d has so many busy threads that they were looked at %lld "
                  "times a second, to bound the cost; a higher hz allows more",
                  collection->pid,
                  (long long)(SECOND_NS / wall.period_ns * wall.wanted_ns / wall.allowed_ns));
    wall.wanted_ns = wall.allowed_ns = 0;
}

void wall_reset(bool forked)
{
    if (!forked)
        close_accounts();
    pages_free(wall.accounts, TABLES_BYTES);
    memset(&wall, 0, sizeof wall);
}
