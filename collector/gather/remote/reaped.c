#include "collector/gather/remote/reaped.h"

#include "collector/gather/remote/remotes.h"

enum { SLACK_PERIODS = 2 };

#define SURPLUS_WINDOW_NS (10 * SECOND_NS)

int64_t reaped_by(struct remotes *remotes, pid_t pid)
{
    struct buffer *const text = &remotes->gatherer->text;
    if (proc_read(remotes->gatherer->proc, text, "%d/stat", pid) < 0)
        return -1;
    const uint64_t ticks =
        proc_stat_field(text->data, STAT_CHILDREN_USER_TIME) +
        (remotes->user_only ? 0 : proc_stat_field(text->data, STAT_CHILDREN_SYSTEM_TIME));
    return proc_ticks_ns(ticks);
}

void reaped_meet_elder(struct remotes *remotes, struct remote *remote)
{
    const int64_t reaped_ns = reaped_by(remotes, remote->target.pid);
    remote->allowance.children_ns = MAXIMUM(reaped_ns, 0);
    remotes->reaped.accounted_ns += remote->allowance.children_ns;
}

void reaped_add(struct remotes *remotes, struct remote *remote)
{
    const int64_t accounted_ns = cpu_balance_accounted_ns(&remote->target.balance);
    int64_t *const granted_ns = &remote->allowance.granted_ns[ALLOWANCE_SLOW];
    remotes->reaped.accounted_ns += accounted_ns;
    /* What perf events sampled is spent too. */
    *granted_ns = MAXIMUM(*granted_ns, accounted_ns);
    allowance_close(&remote->allowance, &remotes->pool);
}

static void recount_children(struct remotes *remotes, struct remote *remote)
{
    const int64_t children_ns =
        remote->allowance.is_reaped ? 0 : reaped_by(remotes, remote->target.pid);
    /* Its id may be another's by now. */
    if (children_ns > remote->allowance.children_ns && !remote_is_reaped(remote))
        allowance_note_children(&remote->allowance, &remotes->pool, children_ns);
}

void reaped_recount(void *context)
{
    struct remotes *const remotes = context;
    struct target_list *const lists[] = {&remotes->gatherer->targets, &remotes->gatherer->ended};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        FOR_EACH_REMOTE (remote, lists[i])
            recount_children(remotes, remote);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        FOR_EACH_REMOTE (remote, lists[i])
            if (remote_is_reaped(remote))
                allowance_note_reaped(&remote->allowance, &remotes->pool);
}

/* Negative if a process was reaped meanwhile, and so may be in its parent's total but not in ours.
 */
static int64_t read_total(struct remotes *remotes)
{
    struct target_list *const lists[] = {&remotes->gatherer->targets, &remotes->gatherer->ended};
    int64_t total_ns = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        FOR_EACH_REMOTE (remote, lists[i])
            total_ns += remote->life == REMOTE_REAPED ? 0 : reaped_by(remotes, remote->target.pid);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        FOR_EACH_REMOTE (remote, lists[i])
            if (remote->life != REMOTE_REAPED && remote_is_reaped(remote))
                return -1;
    return total_ns;
}

/* A child that was reaped outside the family leaves a surplus, which must not hide a later
 * shortfall for good. */
static void forget_surplus(struct reaped *reaped, int64_t surplus_ns, int64_t now_ns)
{
    reaped->least_surplus_ns = MINIMUM(reaped->least_surplus_ns, surplus_ns);
    if (now_ns - reaped->window_ns < SURPLUS_WINDOW_NS)
        return;
    reaped->accounted_ns -= MAXIMUM(reaped->least_surplus_ns, 0);
    reaped->window_ns = now_ns;
    reaped->least_surplus_ns = INT64_MAX;
}

static void show(struct remotes *remotes, int64_t missing_ns)
{
    static const char reason[] = "[ended child processes]";
    struct gatherer *const gatherer = remotes->gatherer;
    const frame_t frames[] = {frame_marker(MARKER_UNSAMPLED), frame_make(FRAME_TEXT, 0)};
    sink_add(&gatherer->sink, &(struct sample){.kind = PROFILE_CPU,
                                               .time_ns = gatherer->now_ns,
                                               .values = {missing_ns},
                                               .frames = frames,
                                               .frame_count = COUNT_OF(frames),
                                               .text = reason,
                                               .text_size = sizeof reason});
    gatherer->counters.values[COUNTER_UNSAMPLED_NS] += (uint64_t)missing_ns;
    remotes->reaped.accounted_ns += missing_ns;
}

bool reaped_check(struct remotes *remotes)
{
    struct reaped *const reaped = &remotes->reaped;
    const int hz = remotes->gatherer->demand.hz[PROFILE_CPU];
    const int64_t now_ns = monotonic_ns();
    reaped->open &= hz > 0;
    const int64_t total_ns = hz > 0 ? read_total(remotes) : -1;
    if (total_ns < 0)
        return false;
    if (!reaped->open)
        *reaped = (struct reaped){.open = true, .accounted_ns = total_ns, .window_ns = now_ns};
    const int64_t period_ns = SECOND_NS / hz, missing_ns = total_ns - reaped->accounted_ns;
    if (missing_ns > SLACK_PERIODS * period_ns)
        show(remotes, missing_ns / period_ns * period_ns);
    forget_surplus(reaped, -missing_ns, now_ns);
    return true;
}
