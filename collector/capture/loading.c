#include "collector/capture/loading.h"

#include "collector/capture/agent_module.h"

enum {
    LOADER_WAIT_NS = 250 * MILLISECOND_NS,
    /* Loading libraries may be held up for this long in a burst, and a hundredth of the time. */
    LOAD_BURST_NS = 20 * MILLISECOND_NS,
    LOAD_TIME_DIVISOR = 100,
};

/* A program may delete a library as soon as it has loaded it, so the gatherer opens it first. */
void loading_after_load(struct registry *registry, bool may_wait)
{
    struct channel *const channel = registry_channel(registry);
    if (!channel)
        return;
    channel->generation++;
    const int64_t now_ns = may_wait ? monotonic_ns() : 0;
    if (!may_wait ||
        registry->loads_paid_until_ns > now_ns + (int64_t)LOAD_BURST_NS * LOAD_TIME_DIVISOR)
        return;
    registry->agent->call(CALL_SCAN, LOADER_WAIT_NS);
    const int64_t from_ns = MAXIMUM((int64_t)registry->loads_paid_until_ns, now_ns);
    registry->loads_paid_until_ns = from_ns + (monotonic_ns() - now_ns) * LOAD_TIME_DIVISOR;
}

/* Samples must be read while the library that they may be in can still be seen. */
void loading_before_unload(struct registry *registry, bool may_wait)
{
    struct channel *const channel = registry_channel(registry);
    if (channel && (channel->pending || channel->gathering) &&
        !(may_wait && registry->agent->call(CALL_DRAIN, LOADER_WAIT_NS)))
        channel->trusted_generation = channel->generation + 1;
}

void loading_after_unload(struct registry *registry, bool may_wait)
{
    struct channel *const channel = registry_channel(registry);
    loading_before_unload(registry, may_wait);
    if (channel)
        channel->generation++;
}
