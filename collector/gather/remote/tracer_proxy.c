#include "collector/gather/remote/tracer_proxy.h"

#include "collector/gather/remote/remotes.h"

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
static struct tracer_call *begin_call(const struct tracer_proxy *proxy)
{
    const struct remote *const remote = remote_of(proxy->target);
    struct tracer_call *const call = &proxy->target->channel->tracer_call;
    if (remote->life != REMOTE_LIVE || remote->image.is_gone || call->answered != call->asked ||
        !may_wait_for(remote))
        return NULL;
    call->tracer = proxy->number;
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

static enum pprofd_trace_result trace(void *context, struct pprofd_trace *request)
{
    const struct tracer_proxy *const proxy = context;
    struct tracer_call *const call = begin_call(proxy);
    struct traces traces;
    if (!call)
        return PPROFD_TRACE_FAILURE;
    call->tid = request->tid;
    call->handle = request->thread;
    if (!make_call(proxy, call) || !channel_read_traces(proxy->target->channel, &traces) ||
        traces.results[proxy->number] == TRACE_NOT_RUN)
        return PPROFD_TRACE_FAILURE;
    request->count = MINIMUM((size_t)traces.total, request->capacity);
    memcpy(request->frames, traces.frames, request->count * sizeof *request->frames);
    return request->count < traces.total ? PPROFD_TRACE_OVERFLOW : traces.results[proxy->number];
}

static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    const struct tracer_proxy *const proxy = context;
    struct tracer_call *const call = begin_call(proxy);
    if (!call)
        return -EAGAIN;
    call->tid = 0;
    call->frame = *frame;
    return make_call(proxy, call) && channel_read_description(proxy->target->channel, info)
               ? 0
               : -EAGAIN;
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
                                           .flags = flags};
    return &proxy->tracer;
}
