#include "collector/capture/supervised/tracer_thread.h"

#include "collector/base/proc.h"
#include "collector/base/raw_syscall.h"
#include "collector/base/valgrind.h"
#include "collector/capture/registry.h"
#include "collector/runtime/tracers.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    STACK_BYTES = 512 << 10,
    STOP_WAIT_NS = 2 * SECOND_NS,
    STOP_PAUSE_NS = 50 * MICROSECOND_NS,
};

static struct {
    _Atomic bool running;
    _Atomic bool stopping;
    _Atomic pid_t tid; /* 0 until it has begun */
    pthread_t handle;
    const _Atomic int *host_threads;
    struct channel *channel;
    const struct tracer_list *tracers;
} helper;

static struct trace_space helper_space LARGE_VARIABLE;

static size_t fetch(void *unused, uint64_t address, void *bytes, size_t size)
{
    (void)unused;
    return process_read((struct process_memory){.tid = helper.tid}, address, bytes, size);
}

static const struct pprofd_tracer *tracer_at(void *unused, size_t number)
{
    (void)unused;
    return tracer_list_host(helper.tracers, number);
}

static void trace_or_step(const struct pprofd_tracer *tracer, struct tracer_call *call)
{
    struct trace_space *const space = &helper_space;
    struct stack_view stack = {call->stack_start, call->stack_size,
                               .bytes = (const uint8_t *)call->stack};
    const struct trace_target target = {.tid = call->tid,
                                        .handle = call->handle,
                                        .numbers = 1U << call->tracer,
                                        .stack = &stack,
                                        .fetch = fetch,
                                        .tracer = tracer_at};
    space->registers = call->registers;
    space->interrupted = call->interrupted;
    if (call->function == TRACER_TRACE) {
        tracers_run(space, &target);
        memcpy(&call->traces, &space->traces, traces_words(&space->traces) * sizeof(uint64_t));
        return;
    }
    tracers_begin(space, &target);
    struct pprofd_trace *const request =
        tracers_request(space, call->traces.frames, TRACED_FRAMES_MAX);
    request->notes = call->notes;
    request->note_count = call->note_count;
    const enum pprofd_trace_result result =
        tracers_check(space, tracer->step(tracer->context, request), TRACED_FRAMES_MAX);
    memset(&call->traces, 0, offsetof(struct traces, frames));
    call->traces.results[call->tracer] = (uint8_t)result;
    call->traces.total = call->traces.counts[call->tracer] = (uint16_t)request->count;
    call->registers = space->registers;
}

static void answer(struct tracer_call *call)
{
    const struct pprofd_tracer *const tracer = tracer_list_host(helper.tracers, call->tracer);
    call->result = tracer ? 0 : -ENOENT;
    if (!tracer)
        return;
    if (call->function == TRACER_DESCRIBE)
        call->result = tracer->describe(tracer->context, &call->frame, &call->info);
    else if (call->function == TRACER_CLAIM)
        call->result = (int32_t)tracer->claim(tracer->context, call->claims, CLAIMS_MAX);
    else
        trace_or_step(tracer, call);
}

static void *serve(void *context)
{
    struct channel *const channel = context;
    struct tracer_call *const call = &channel->tracer_call;
    RAW_SYSCALL(SYS_prctl, PR_SET_NAME, "pprofd-tracers");
    channel->helper_tid = helper.tid = (pid_t)RAW_SYSCALL(SYS_gettid);
    /* A last thread under a seccomp filter cannot stop us, and the process must end. Any other
     * stops us first, and so runs the exit handlers itself. */
    for (int64_t alone_ns = 0; !helper.stopping && alone_ns < STOP_WAIT_NS;) {
        const int64_t began_ns = *helper.host_threads == 0 ? monotonic_ns() : 0;
        const uint32_t asked = atomic_load_explicit(&call->asked, memory_order_acquire);
        if (asked == call->answered) {
            WITH_REPORTS(RAW_SYSCALL(SYS_futex, &call->asked, FUTEX_WAIT, asked,
                                     &(struct timespec){.tv_sec = 1}));
        } else {
            answer(call);
            counter_publish(&call->answered, asked);
        }
        alone_ns = began_ns != 0 ? alone_ns + monotonic_ns() - began_ns : 0;
    }
    return NULL;
}

int tracer_thread_start(const struct agent_host *host, struct channel *channel)
{
    if (host->registry->tracers.count == 0 || atomic_exchange(&helper.running, true))
        return 0;
    helper.stopping = false;
    helper.tid = 0;
    helper.channel = channel;
    helper.host_threads = host->thread_count;
    helper.tracers = &host->registry->tracers;
    const int error = host->create_thread(&helper.handle, STACK_BYTES, serve, channel);
    helper.running = error == 0;
    return error;
}

/* The kernel still counts a thread for a moment after it could be joined. */
static bool has_vanished(void)
{
    return helper.tid != 0 &&
           RAW_SYSCALL(SYS_tgkill, RAW_SYSCALL(SYS_getpid), helper.tid, 0) == -ESRCH;
}

bool tracer_thread_stop(void)
{
    if (!helper.running)
        return true;
    const struct timespec pause = timespec_from_ns(STOP_PAUSE_NS);
    const int64_t deadline_ns = monotonic_ns() + STOP_WAIT_NS;
    helper.stopping = true;
    while (!has_vanished()) {
        if (monotonic_ns() >= deadline_ns)
            return false;
        RAW_SYSCALL(SYS_futex, &helper.channel->tracer_call.asked, FUTEX_WAKE, INT_MAX);
        raw_sleep(&pause);
    }
    pthread_join(helper.handle, NULL);
    helper.channel->helper_tid = 0;
    helper.running = false;
    return true;
}

bool tracer_thread_is_running(void)
{
    return helper.running;
}

void tracer_thread_after_fork(void)
{
    helper.running = false;
}
