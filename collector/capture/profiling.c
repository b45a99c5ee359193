#include "collector/capture/profiling.h"

#include "collector/base/buffer.h"
#include "collector/base/raw_syscall.h"
#include "collector/capture/backtrace.h"
#include "collector/capture/errands.h"
#include "collector/capture/freeze.h"
#include "collector/capture/heap.h"
#include "collector/capture/reports.h"
#include "collector/capture/thread_life.h"
#include "collector/capture/thread_signal.h"
#include "collector/capture/timers.h"
#include "collector/capture/tracer_list.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* The kernel maps nothing else within 128 MiB of the main stack's top, whatever the limit. */
#define MAIN_STACK_BYTES_MAX (120 * MIB)

#ifdef __GLIBC__
extern void *__libc_stack_end;
#define MAIN_STACK_END ((uintptr_t)__libc_stack_end)
#endif

/* The forking thread's, since a child does not inherit a shared channel. */
static struct {
    uint64_t stack_low;
    uint64_t stack_high;
    uint64_t start_address;
    uint32_t generation;
} at_fork;

static void find_main_stack(struct registry *registry)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    /* The arguments lie above, so a few more words can be read. */
    const uint64_t high = MAIN_STACK_END + 4 * sizeof(uint64_t);
    /* The limit counts from the mapping's top, where the program's path is. */
    const uint64_t top = ROUND_UP(getauxval(AT_EXECFN) + PATH_MAX, (uint64_t)getpagesize());
    registry->main_stack_low = MAXIMUM(top, high) - MINIMUM(limit.rlim_cur, MAIN_STACK_BYTES_MAX);
    registry->main_stack_high = high;
}

int profiling_prepare(struct registry *registry, const struct agent_module *agent, int signal,
                      bool signal_lost, void (*guard_signal_overflow)(void))
{
    if (!registry->threads)
        registry->threads = pages_allocate(THREADS_MAX * sizeof *registry->threads);
    registry->agent = agent;
    registry->signal = signal;
    registry->guard_signal_overflow = guard_signal_overflow;
    registry->filtered = RAW_SYSCALL(SYS_prctl, PR_GET_SECCOMP) > 0;
    registry->signal_lost = signal_lost;
    registry->pointer_above_handle =
        (uintptr_t)__builtin_thread_pointer() - (uintptr_t)pthread_self();
    find_main_stack(registry);
    return registry->threads ? 0 : -ENOMEM;
}

/* What a private copy of a channel holds of the parent's threads and samples. */
static void clear_inherited(struct channel *channel)
{
    memset(channel->threads, 0, channel_used(channel) * sizeof channel->threads[0]);
    memset(channel->shared, 0, sizeof channel->shared);
    memset(channel->lost, 0, sizeof channel->lost);
    memset(channel->unsampled, 0, sizeof channel->unsampled);
    channel->used = channel->pending = channel->gathering = channel->label_overflows = 0;
    if (channel->has_had_event)
        memset(channel->signal_events, 0, sizeof channel->signal_events);
    channel->events_open = channel->has_had_event = 0;
    channel->thread_changes++;
}

/* The thread that forked may still have the signal stack of a place that is no longer its own. No
 * other thread must be given that stack, so every place gets new memory when it is next claimed. */
static void abandon_memory(struct registry *registry)
{
    for (size_t i = 0; i < THREADS_MAX && registry->threads[i].registry; i++)
        registry->threads[i].signal_stack = NULL;
}

/* The other threads' memory is left where it is, untouched and so still shared with the parent. The
 * caller's passes to the first place, which it is about to claim. */
static void forget_threads(struct registry *registry, struct channel *channel,
                           const struct thread *self)
{
    struct thread *const first = &registry->threads[0];
    if (self && self != first) {
        struct thread *const own = &registry->threads[self->number];
        struct capture_space *const space = first->space;
        char *const signal_stack = first->signal_stack;
        first->space = own->space;
        first->signal_stack = own->signal_stack;
        own->space = space;
        own->signal_stack = signal_stack;
    }
    if (!self)
        abandon_memory(registry);
    registry->free_list = 0;
    if (channel->used > 0)
        clear_inherited(channel);
    freeze_after_fork(registry);
    backtrace_after_fork(channel);
    reports_after_fork();
    errands_after_fork(registry);
}

static void describe_process(struct registry *registry, struct channel *channel, int64_t period_ns)
{
    registry->pid = (pid_t)RAW_SYSCALL(SYS_getpid);
    registry->channel = channel;
    if (registry->has_shared_channel)
        *registry->has_shared_channel = true;
    channel->signal = registry->signal;
    channel->signal_lost = registry->signal_lost;
#ifdef __GLIBC__
    channel->is_glibc = true;
#endif
    channel->pointer_above_handle = registry->pointer_above_handle;
    channel->entry = getauxval(AT_ENTRY);
    timers_reset(registry, period_ns);
    registry->root_shown = false;
    tracer_list_publish(&registry->tracers, channel);
    reports_publish(channel);
}

void profiling_begin(struct registry *registry, struct channel *channel, int64_t period_ns,
                     bool from_birth, struct thread **self)
{
    /* After a stop and a fork, the places are still those of the parent's threads. */
    if (registry->channel && registry->pid != getpid()) {
        forget_threads(registry, channel, NULL);
        *self = NULL;
    }
    tracer_list_find_linked(&registry->tracers);
    describe_process(registry, channel, period_ns);
    channel->overflow_guarded = false; /* a stop takes the guard away */
    channel->generation++;
    heap_begin(registry);
    *self = thread_enrol(registry, *self, from_birth);
    freeze_allow(registry);
}

void profiling_end(struct registry *registry)
{
    timers_stop_all(registry);
    freeze_forbid(registry);
    heap_end(registry);
}

void profiling_before_fork(struct registry *registry, const struct thread *self)
{
    if (!registry_channel(registry))
        return;
    heap_before_fork(registry);
    at_fork.generation = registry->channel->generation;
    if (!self)
        return;
    at_fork.stack_high = self->slot->stack_high;
    at_fork.stack_low = self->slot->stack_low;
    at_fork.start_address = self->slot->start_address;
}

void profiling_after_fork(struct registry *registry, struct channel *channel, int64_t period_ns,
                          struct thread **self)
{
    const bool was_capturing = *self && (*self)->capturing;
    forget_threads(registry, channel, *self);
    describe_process(registry, channel, period_ns);
    /* Another thread may have loaded a library since the generation was read. */
    channel->generation = MAXIMUM(channel->generation, at_fork.generation + registry->supervised);
    heap_after_fork(registry);
    struct thread *const thread = *self ? thread_claim(registry) : NULL;
    if (thread) {
        slot_set_stack(thread->slot, at_fork.stack_low, at_fork.stack_high);
        thread->slot->start_address = at_fork.start_address;
        /* A handler that interrupted a capture has forked, and that capture may yet go on. */
        thread->capturing = was_capturing && *self == thread;
    }
    *self = thread_enrol(registry, thread, true);
}

void profiling_lose_signal(struct registry *registry)
{
    struct channel *const channel = registry_channel(registry);
    registry->signal_lost = true;
    if (channel)
        channel->signal_lost = true;
}

static int request_stack(struct registry *registry, uint32_t slot, pid_t tid, enum urgency urgency)
{
    return thread_signal_send(&registry->threads[slot], tid, SIGNAL_STACK, urgency);
}

static void end_request(struct registry *registry, uint32_t slot, int *timer, bool withdrawn)
{
    if (withdrawn)
        thread_signal_withdraw(&registry->threads[slot], timer);
    else
        thread_signal_end(timer);
}

static const struct pprofd_tracer *host_tracer(const struct registry *registry, size_t number)
{
    return tracer_list_host(&registry->tracers, number);
}

const struct capture_calls capture_calls = {
    .begin = profiling_begin,
    .end = profiling_end,
    .after_fork = profiling_after_fork,
    .stop_timers = timers_stop_all,
    .run_errand = errand_run,
    .request_stack = request_stack,
    .end_request = end_request,
    .tracer = host_tracer,
    .blocks = &pprofd_private_heap.blocks,
};
