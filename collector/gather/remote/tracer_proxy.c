#include "collector/gather/remote/tracer_proxy.h"

#include "collector/channel/untrusted.h"
#include "collector/gather/remote/remotes.h"
#include "collector/gather/steering.h"

#include <errno.h>
#include <string.h>

enum {
    ANSWER_WAIT_NS = 100 * MILLISECOND_NS,
    /* One process is waited for this long in a burst, and a quarter of the time. */
    WAIT_BURST_NS = 500 * MILLISECOND_NS,
    WAIT_TIME_DIVISOR = 4,
    /* And all of them together this long, and half of the time. */
    ALL_WAIT_BURST_NS = 2 * SECOND_NS,
    ALL_WAIT_TIME_DIVISOR = 2,
};

static bool may_wait_for(const struct remote *remote)
{
    const int64_t now_ns = monotonic_ns();
    return remote->waits_paid_ns <= now_ns + (int64_t)WAIT_BURST_NS * WAIT_TIME_DIVISOR &&
           remote->remotes->waits_paid_ns <=
               now_ns + (int64_t)ALL_WAIT_BURST_NS * ALL_WAIT_TIME_DIVISOR;
}

/* Null while an earlier call is unanswered, as in a process that is stopped. */
static struct tracer_call *begin_call(const struct tracer_proxy *proxy,
                                      enum tracer_function function)
{
    const struct remote *const remote = remote_of(proxy->target);
    struct tracer_call *const call = &proxy->target->channel->tracer_call;
    if (remote->life != REMOTE_LIVE || remote->image.is_gone || call->answered != call->asked ||
        !may_wait_for(remote))
        return NULL;
    call->tracer = proxy->number;
    call->function = function;
    return call;
}

static bool make_call(const struct tracer_proxy *proxy, struct tracer_call *call)
{
    struct remote *const remote = remote_of(proxy->target);
    struct remotes *const all = remote->remotes;
    const int64_t began_ns = monotonic_ns();
    const uint32_t ticket = call->asked + 1;
    counter_publish(&call->asked, ticket);
    const bool answered = counter_await(&call->answered, ticket, ANSWER_WAIT_NS);
    const int64_t waited_ns = monotonic_ns() - began_ns;
    remote->waits_paid_ns =
        MAXIMUM(remote->waits_paid_ns, began_ns) + waited_ns * WAIT_TIME_DIVISOR;
    all->waits_paid_ns = MAXIMUM(all->waits_paid_ns, began_ns) + waited_ns * ALL_WAIT_TIME_DIVISOR;
    return answered;
}

/* From the stack pointer up, once for all the steps that it serves. */
static void pass_stack(const struct tracer_proxy *proxy, struct tracer_call *call,
                       struct pprofd_trace *request)
{
    struct passed_stack *const passed = &remote_of(proxy->target)->image.proxies.passed;
    const struct trace_space *const space = (const struct trace_space *)request;
    const uint64_t sp = request->registers->sp;
    if (passed->serial == space->serial && sp - passed->start < passed->size)
        return;
    const bool ran_out = space->target->stack->ran_out;
    uintptr_t word;
    uint64_t start = sp / sizeof word * sizeof word;
    while (start + RED_ZONE_BYTES > sp &&
           request->read_stack(request, start - sizeof word, &word) == 0)
        start -= sizeof word;
    size_t count = 0;
    while (count < COUNT_OF(call->stack) &&
           request->read_stack(request, start + count * sizeof word, &word) == 0)
        call->stack[count++] = word;
    *passed = (struct passed_stack){space->serial, start, count * sizeof word,
                                    space->target->stack->ran_out};
    space->target->stack->ran_out = ran_out;
    call->stack_start = passed->start;
    call->stack_size = passed->size;
}

static enum pprofd_trace_result call_for_frames(const struct tracer_proxy *proxy,
                                                enum tracer_function function,
                                                struct pprofd_trace *request)
{
    struct tracer_call *const call = begin_call(proxy, function);
    struct traces traces;
    int32_t error;
    if (!call)
        return PPROFD_TRACE_FAILURE;
    call->tid = request->tid;
    call->handle = request->thread;
    call->registers = *request->registers;
    call->interrupted = (uint32_t)request->interrupted;
    call->note_count = (uint32_t)request->note_count;
    for (size_t i = 0; i < request->note_count; i++)
        call->notes[i] = request->notes[i];
    pass_stack(proxy, call, request);
    if (!make_call(proxy, call))
        return PPROFD_TRACE_FAILURE;
    untrusted_copy(&error, &call->result, sizeof error);
    if (error < 0 || !channel_read_traces(proxy->target->channel, &traces))
        return PPROFD_TRACE_FAILURE;
    if (traces.results[proxy->number] == TRACE_NOT_RUN)
        return PPROFD_TRACE_EMPTY;
    request->count = MINIMUM((size_t)traces.total, request->capacity);
    memcpy(request->frames, traces.frames, request->count * sizeof *request->frames);
    return request->count < traces.total ? PPROFD_TRACE_OVERFLOW : traces.results[proxy->number];
}

static enum pprofd_trace_result trace(void *context, struct pprofd_trace *request)
{
    return call_for_frames(context, TRACER_TRACE, request);
}

static enum pprofd_trace_result step(void *context, struct pprofd_trace *request)
{
    const struct tracer_proxy *const proxy = context;
    const enum pprofd_trace_result result = call_for_frames(proxy, TRACER_STEP, request);
    if (result == PPROFD_TRACE_SUCCESS)
        untrusted_copy(request->registers, &proxy->target->channel->tracer_call.registers,
                       sizeof *request->registers);
    /* Whether it read beyond a copy that was cut short is not known, but likely. */
    if (result == PPROFD_TRACE_FAILURE)
        ((const struct trace_space *)request)->target->stack->ran_out |=
            remote_of(proxy->target)->image.proxies.passed.is_cut;
    return result;
}

static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    const struct tracer_proxy *const proxy = context;
    struct tracer_call *const call = begin_call(proxy, TRACER_DESCRIBE);
    if (!call)
        return -EAGAIN;
    call->info = *info;
    call->frame = *frame;
    return make_call(proxy, call) && channel_read_description(proxy->target->channel, info)
               ? 0
               : -EAGAIN;
}

static size_t claim(void *context, struct pprofd_range *ranges, size_t capacity)
{
    const struct tracer_proxy *const proxy = context;
    struct tracer_call *const call = begin_call(proxy, TRACER_CLAIM);
    int32_t count;
    if (!call || !make_call(proxy, call))
        return CLAIMS_UNKNOWN;
    untrusted_copy(&count, &call->result, sizeof count);
    if (count <= 0)
        return 0;
    capacity = MINIMUM(capacity, (size_t)MINIMUM(count, CLAIMS_MAX));
    untrusted_copy(ranges, call->claims, capacity * sizeof *ranges);
    return capacity;
}

const struct pprofd_tracer *tracer_proxy_find(struct target *target, size_t number)
{
    struct tracer_proxy *const proxy = &remote_of(target)->image.proxies.each[number];
    uint32_t flags;
    if (proxy->target)
        return &proxy->tracer;
    if (!channel_read_tracer(target->channel, number, proxy->name, &flags))
        return NULL;
    proxy->target = target;
    proxy->number = (uint32_t)number;
    proxy->tracer = (struct pprofd_tracer){.size = sizeof proxy->tracer,
                                           .name = proxy->name,
                                           .context = proxy,
                                           .trace = trace,
                                           .describe = describe,
                                           .flags = flags & ~(uint32_t)TRACER_STEPS,
                                           .claim = flags & TRACER_STEPS ? claim : NULL,
                                           .step = flags & TRACER_STEPS ? step : NULL};
    return &proxy->tracer;
}
