#include "collector/gather/remote/reaped.h"

#include "collector/gather/remote/remotes.h"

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
    remotes->gatherer->family.accounted_ns += remote->allowance.children_ns;
}

void reaped_add(struct remotes *remotes, struct remote *remote)
{
    const int64_t accounted_ns = cpu_balance_accounted_ns(&remote->target.balance);
    int64_t *const granted_ns = &remote->allowance.granted_ns[ALLOWANCE_SLOW];
    remotes->gatherer->family.accounted_ns += accounted_ns;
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

bool reaped_check(struct remotes *remotes)
{
    struct gatherer *const gatherer = remotes->gatherer;
    gatherer->family.open &= gatherer->demand.hz[PROFILE_CPU] > 0;
    if (gatherer->demand.hz[PROFILE_CPU] == 0)
        return false;
    const int64_t total_ns = remotes->reaped_may_differ || !gatherer->family.open
                                 ? read_total(remotes)
                                 : remotes->reaped_ns;
    if (total_ns < 0)
        return false;
    remotes->reaped_ns = total_ns;
    if (!gatherer->family.open)
        family_balance_open(&gatherer->family, total_ns);
    struct family_count count = {.reaped_ns = total_ns};
    struct target_list *const lists[] = {&gatherer->targets, &gatherer->ended};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        FOR_EACH_REMOTE (remote, lists[i])
            if (remote->life != REMOTE_REAPED)
                family_count_add(&count, remote->target.pid,
                                 cpu_balance_residue_ns(&remote->target.balance));
    family_balance_check(gatherer, &count);
    return true;
}
