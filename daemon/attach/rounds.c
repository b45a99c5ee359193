#include "daemon/attach/rounds.h"

#include "collector/base/clock.h"
#include "collector/base/lock.h"
#include "daemon/attach/glance.h"

#include <string.h>

enum {
    STAT_SYSTEM_TIME = 15,
    BUSY_DIVISOR = 5, /* rounds take at most this part of a CPU */
};

#define SETTLE_INTERVAL_NS (250 * MILLISECOND_NS)
#define GAP_NS_MAX SECOND_NS

/* Time in the kernel that we may not sample must not be shared out among the user stacks. */
static void weigh_system_time(const struct rounds *rounds, struct follower *follower, bool opening)
{
    struct account *const account = &follower->account;
    if (!rounds->sampler->events.user_only)
        return;
    const int64_t system_ns =
        (int64_t)target_read_stat(rounds->sampler->target, follower->tid, STAT_SYSTEM_TIME) *
        (SECOND_NS / sysconf(_SC_CLK_TCK));
    if (!opening && system_ns > follower->system_ns)
        account_set_running(account, glance_unsampled(STATE_RUNNING),
                            system_ns - follower->system_ns);
    follower->system_ns = system_ns;
}

static bool observe(struct target *target, struct follower *follower)
{
    struct account *const account = &follower->account;
    struct glance glance;
    if (!glance_take(target, follower->tid, &follower->times, &glance))
        return false;
    account->cpu_ns = follower->times.cpu_ns;
    account->asleep = glance.wait.state != STATE_RUNNING;
    if (account->asleep) {
        account->slept_cpu_ns = account->cpu_ns;
        account_set_sleeping(account, glance.stack);
    }
    return true;
}

static bool open_account(const struct rounds *rounds, struct follower *follower, int64_t now_ns)
{
    struct target *const target = rounds->sampler->target;
    struct account *const account = &follower->account;
    account->timer = -1;
    if (!observe(target, follower))
        return false;
    if (account->running && account->running->time_ns < rounds->began_ns)
        account_set_running(account, NULL, 0);
    account->open = true;
    account->start_ns = account->looked_ns =
        MINIMUM(MAXIMUM(follower->started_ns, rounds->began_ns), now_ns);
    account->start_cpu_ns = account->cpu_ns;
    weigh_system_time(rounds, follower, true);
    if (!account->asleep || follower->started_ns > rounds->began_ns) {
        account_wake(account, &target->collection);
        account->start_cpu_ns = MAXIMUM(account->cpu_ns - (now_ns - account->start_ns), 0);
    }
    return true;
}

/* A sleeper that has had no turn on a CPU is where it was. The time since the last look goes half
 * to what each look found. False if the thread has ended. */
static bool look(const struct rounds *rounds, struct follower *follower)
{
    struct target *const target = rounds->sampler->target;
    struct account *const account = &follower->account;
    const struct task_times before = follower->times;
    const int64_t now_ns = monotonic_ns();
    if (task_read_times(target_task(target, follower->tid), &follower->times) < 0)
        return false;
    const bool still = task_times_equal(&before, &follower->times);
    if (!account->open) {
        if (!open_account(rounds, follower, now_ns))
            return false;
    } else if (!still || !account->asleep) {
        account_wake(account, &target->collection);
        account->stalled_ns =
            still && !account->asleep ? account->stalled_ns + now_ns - account->looked_ns : 0;
        account_advance(account, (account->looked_ns + now_ns) / 2);
        if (!observe(target, follower))
            return false;
    }
    memcpy(account->name, follower->name, sizeof account->name);
    account_advance(account, now_ns);
    return true;
}

static void look_at_all(const struct rounds *rounds, bool settle)
{
    struct roster *const roster = rounds->sampler->roster;
    const bool ended = target_has_ended(roster->target);
    for (size_t i = 0; i < roster_count(roster); i++) {
        struct follower *const follower = roster_at(roster, i);
        if (follower->ended)
            continue;
        if (ended || !look(rounds, follower)) {
            roster_retire(roster, follower, follower->account.looked_ns);
        } else if (settle) {
            if (follower->account.active)
                weigh_system_time(rounds, follower, false);
            account_settle(&follower->account, &roster->target->collection);
        }
    }
}

int64_t rounds_tick(struct rounds *rounds, int hz)
{
    const struct roster *const roster = rounds->sampler->roster;
    const int64_t now_ns = monotonic_ns();
    if (hz == 0) {
        for (size_t i = 0; rounds->period_ns > 0 && i < roster_count(roster); i++)
            account_close(&roster_at(roster, i)->account);
        /* Early enough for any request that is yet to come, however late we learn of it. What lies
         * before its window is cut off. */
        *rounds =
            (struct rounds){.sampler = rounds->sampler, .began_ns = now_ns - SETTLE_INTERVAL_NS};
        return NO_DEADLINE;
    }
    rounds->period_ns = SECOND_NS / hz;
    if (now_ns < rounds->next_round_ns)
        return rounds->next_round_ns;

    const bool first = rounds->next_round_ns == 0, settle = now_ns >= rounds->next_settle_ns;
    const int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (settle)
        rounds->next_settle_ns = now_ns + SETTLE_INTERVAL_NS;
    look_at_all(rounds, settle);
    const int64_t cost_ns = first ? 0 : clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    const int64_t gap_ns = MINIMUM(MAXIMUM(rounds->period_ns, cost_ns * BUSY_DIVISOR), GAP_NS_MAX);
    if (gap_ns > 2 * rounds->period_ns)
        rounds->slowed_gap_ns = MAXIMUM(rounds->slowed_gap_ns, gap_ns);
    /* The gaps vary, so that no loop of the target's can keep step with them. */
    return rounds->next_round_ns =
               now_ns + gap_ns * 3 / 4 +
               (int64_t)(hash_word((uint64_t)now_ns) % (uint64_t)(gap_ns / 2 + 1));
}

void rounds_flush(struct rounds *rounds)
{
    if (rounds->period_ns == 0)
        return;
    look_at_all(rounds, true);
    if (rounds->slowed_gap_ns > 0)
        sink_note(&rounds->sampler->target->collection.sink, PROFILE_WALL,
                  "to bound the cost, threads were looked at as seldom as every %lld ms",
                  (long long)(rounds->slowed_gap_ns / MILLISECOND_NS));
    rounds->slowed_gap_ns = 0;
}
