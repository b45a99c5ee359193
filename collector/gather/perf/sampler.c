#include "collector/gather/perf/sampler.h"

#include "collector/gather/census.h"
#include "collector/gather/perf/records.h"
#include "collector/gather/remote/remotes.h"

#define FOR_EACH_SAMPLED(each, sampler)                                                            \
    FOR_EACH_REMOTE (each, &(sampler)->remotes->gatherer->targets)                                 \
        if (each->image.mode == REMOTE_SAMPLED)

/* How many records a full ring lost is told only with the next that fits, which may never come. So
 * the balances work out their weight. */
void sampler_drain(struct sampler *sampler)
{
    rings_drain(&sampler->rings, records_take, sampler);
    if (!sampler->rings.overflowed)
        return;
    rings_drain(&sampler->rings, records_take, sampler);
    sampler->rings.overflowed = false;
    FOR_EACH_SAMPLED(remote, sampler)
    {
        remote->image.needs_scan = true;
        unjoined_check_balance(remote, MARKER_LOST);
    }
    sink_note(&sampler->remotes->gatherer->sink, PROFILE_CPU,
              "samples came faster than they were read, and some may be [lost]: lower the rate%s",
              geteuid() == 0 ? "" : ", or raise `ulimit -l` or kernel.perf_event_mlock_kb");
}

static int open_rings(struct sampler *sampler, struct reason *why)
{
    if (!sampler->rings.by_cpu && sampler->rings_error == 0)
        sampler->rings_error = rings_open(&sampler->rings, sampler->remotes->cpu_count, sampler->hz,
                                          sampler->remotes->epoll_fd, &sampler->rings_refusal);
    *why = sampler->rings_refusal;
    return sampler->rings_error;
}

/* Where system time cannot be sampled, `attach` leaves it out. A supervised program's is shown as
 * unsampled, so that a whole run adds up. */
static void leave_out_system_time(struct remote *remote)
{
    struct cpu_times times;
    remote->remotes->user_only = remote->target.balance.user_only = true;
    if (remote_read_times(&remote->target, &times))
        cpu_balance_open(&remote->target.balance, &times, true);
}

int sampler_follow(struct sampler *sampler, struct remote *remote)
{
    struct remote_image *const image = &remote->image;
    image->mode = REMOTE_SAMPLED;
    if (sampler->hz == 0)
        return 0;
    sampler->events.with_children |= sampler->remotes->follows_children;
    if (!sampler->events.with_chains && unjoined_scan(remote) == 0)
        sampler->events.with_chains = runtimes_want_chain(&remote->target.runtimes);
    int64_t group = open_rings(sampler, &image->refusal);
    if (group == 0)
        group = events_open(&sampler->events, &remote->target, &sampler->rings,
                            SECOND_NS / sampler->hz, &image->refusal);
    if (group < 0) {
        image->mode = REMOTE_REFUSED;
        return (int)group;
    }
    image->event_group = (uint32_t)group;
    unjoined_scan(remote);
    if (sampler->events.user_only && !sampler->remotes->takes_joins &&
        !remote->target.balance.user_only)
        leave_out_system_time(remote);
    return 0;
}

/* Inherited events cannot be given a new period, so they are all replaced. That takes long if there
 * are many threads, and the balances cover the time. */
void sampler_set_rate(struct sampler *sampler, int hz)
{
    if (hz == sampler->hz && !sampler->lacks_chains)
        return;
    sampler_drain(sampler);
    events_close(&sampler->events, NULL, NULL);
    sampler_drain(sampler);
    rings_close(&sampler->rings);
    const bool was_off = sampler->hz == 0;
    FOR_EACH_REMOTE (remote, &sampler->remotes->gatherer->targets)
        if (remote->image.mode == REMOTE_SAMPLED || remote->image.mode == REMOTE_REFUSED)
            unjoined_check_balance(remote, MARKER_UNSAMPLED);
    sampler->hz = hz;
    sampler->rings_error = 0;
    sampler->events.with_chains |= sampler->lacks_chains;
    sampler->lacks_chains = false;
    FOR_EACH_REMOTE (remote, &sampler->remotes->gatherer->targets) {
        if (remote->image.mode != REMOTE_SAMPLED && remote->image.mode != REMOTE_REFUSED)
            continue;
        sampler_follow(sampler, remote);
        FOR_EACH_TARGET_THREAD (thread, &remote->target.threads)
            if (was_off)
                census_read_name(&remote->target, thread);
    }
}

static bool is_used(void *context, uint32_t group)
{
    const struct sampler *const sampler = context;
    FOR_EACH_SAMPLED(remote, sampler)
    if (remote->image.event_group == group)
        return true;
    return false;
}

void sampler_close_unused(struct sampler *sampler)
{
    sampler_drain(sampler);
    events_close(&sampler->events, is_used, sampler);
    if (sampler->events.list.size > 0)
        return;
    sampler_drain(sampler);
    rings_close(&sampler->rings);
}
