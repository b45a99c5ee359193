/* agent.so's table, and the small things in it that a host's thread does by itself. */
#include "collector/base/clock.h"
#include "collector/base/raw_syscall.h"
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/embedded/lifecycle.h"
#include "collector/embedded/reader.h"
#include "collector/sample/fast.h"
#include "collector/sample/handler.h"
#include "collector/sample/thread_life.h"

#include <linux/capability.h>
#include <string.h>

enum {
    LOADER_WAIT_NS = 250 * MILLISECOND_NS,
    /* Loading libraries may be held up for this long in a burst, and a hundredth of the time. */
    LOAD_BURST_NS = 20 * MILLISECOND_NS,
    LOAD_TIME_DIVISOR = 100,
};

static bool on_signal(const siginfo_t *info, ucontext_t *context)
{
    return info->si_code > 0 ? fast_on_signal(info, context) : handler_on_signal(info, context);
}

static bool owns_signal(const siginfo_t *info)
{
    return signal_is_ours(info) || fast_owns_signal(info);
}

static void yield_signal(bool for_good)
{
    if (for_good)
        registry.signal_lost = true;
    else
        agent.signal_busy = true;
}

static struct thread *prepare(const struct thread_start *start)
{
    struct thread *const thread = thread_claim();
    if (thread) {
        thread->start = *start;
        thread->start_address = (uintptr_t)start->routine;
    }
    return thread;
}

static struct thread_start begin(struct thread *self, const void *frame)
{
    thread_begin(self, frame);
    return self->start;
}

static void renamed(pthread_t handle, const char *name)
{
    struct thread *const thread = thread_find_by_handle(handle);
    if (thread)
        thread_set_name(thread, name);
}

static void confined(struct thread *self, bool is_confined)
{
    registry.any_confined += is_confined ? 1 : -1;
    if (self)
        self->confined = is_confined;
}

/* What lies above the hole can still be read directly; below it, reads are made with care. */
static void protects(struct thread *self, uint64_t start, uint64_t limit)
{
    if (start < self->stack_high && limit > self->stack_low)
        self->stack_low = MINIMUM(limit, (uint64_t)self->stack_high);
}

static void *signal_stack(const struct thread *self)
{
    return self->signal_stack;
}

/* A program may delete a library as soon as it has loaded it, so the collector opens it first. */
static void library_loaded(bool may_wait)
{
    static _Atomic int64_t paid_until_ns;
    registry.generation++;
    /* The caller holds the loader's lock, which the collector may need. */
    may_wait &= reader_is_loaded();
    const int64_t now_ns = may_wait ? monotonic_ns() : 0;
    if (!may_wait || paid_until_ns > now_ns + (int64_t)LOAD_BURST_NS * LOAD_TIME_DIVISOR)
        return;
    collector_call(CALL_SCAN, LOADER_WAIT_NS);
    const int64_t from_ns = MAXIMUM((int64_t)paid_until_ns, now_ns);
    paid_until_ns = from_ns + (monotonic_ns() - now_ns) * LOAD_TIME_DIVISOR;
}

/* Samples must be looked at while the library that they may be in can still be seen. */
static void before_unload(bool may_wait)
{
    if ((registry.pending || agent.awake) &&
        !(may_wait && collector_call(CALL_DRAIN, LOADER_WAIT_NS)))
        agent.trusted_generation = registry.generation + 1;
}

static void after_unload(bool may_wait)
{
    before_unload(may_wait);
    registry.generation++;
}

static void open_files(void)
{
    if (agent.role != ROLE_LEADER || registry.generation != registry.cache->generation)
        collector_call(CALL_OPEN_FILES, LOADER_WAIT_NS);
}

static bool capabilities_differ(void)
{
    if (agent.collection.own_threads[0] == 0 && !collector_call(CALL_DRAIN, LOADER_WAIT_NS))
        return true;
    struct __user_cap_data_struct sets[2][_LINUX_CAPABILITY_U32S_3] = {0};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3,
                                                  i == 0 ? 0 : agent.collection.own_threads[0]};
        RAW_SYSCALL(SYS_capget, &header, sets[i]);
    }
    return memcmp(sets[0], sets[1], sizeof sets[0]) != 0;
}

EXPORT const struct agent_module pprofd_agent_module = {
    .version = PACKAGE_VERSION,
    .start = lifecycle_start,
    .depart = lifecycle_depart,
    .on_signal = on_signal,
    .owns_signal = owns_signal,
    .yield_signal = yield_signal,
    .thread_prepare = prepare,
    .thread_abandon = thread_release,
    .thread_begin = begin,
    .thread_end = thread_end,
    .thread_renamed = renamed,
    .thread_confined = confined,
    .thread_protects = protects,
    .thread_signal_stack = signal_stack,
    .before_fork = lifecycle_before_fork,
    .after_fork_in_parent = lifecycle_after_fork_in_parent,
    .after_fork_in_child = lifecycle_after_fork_in_child,
    .start_in_child = lifecycle_start_in_child,
    .library_loaded = library_loaded,
    .before_unload = before_unload,
    .after_unload = after_unload,
    .open_files = open_files,
    .capabilities_differ = capabilities_differ,
    .step_aside = lifecycle_step_aside,
    .step_back = lifecycle_step_back,
};
