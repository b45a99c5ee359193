/* Runs in signal handlers: of the C library it uses only clock_gettime. */
#include "collector/runtime/tracers.h"

#include "collector/base/clock.h"

#include <errno.h>

/* Not memcpy, which a host may replace with something that checks or locks. */
__attribute__((no_sanitize("address", "thread"))) static void
copy_bytes(uint8_t *to, const uint8_t *from, size_t size)
{
    typedef uint64_t any_word __attribute__((aligned(1), may_alias));
    size_t i = 0;
    for (; i + sizeof(any_word) <= size; i += sizeof(any_word)) {
        *(any_word *)(to + i) = *(const any_word *)(from + i);
        __asm__("" : "+r"(i));
    }
    for (; i < size; i++) {
        to[i] = from[i];
        __asm__("" : "+r"(i));
    }
}

/* A line lies within one page, so all of it is there or none. */
static const uint8_t *find_line(struct trace_space *space, uint64_t address)
{
    size_t oldest = 0;
    for (size_t i = 0; i < TRACE_LINES; i++) {
        if (space->line_used[i] != 0 && space->line_address[i] == address) {
            space->line_used[i] = ++space->reads;
            return space->lines[i];
        }
        if (space->line_used[i] < space->line_used[oldest])
            oldest = i;
    }
    const struct trace_target *const target = space->target;
    const bool fetched = target->fetch(target->context, address, space->lines[oldest],
                                       TRACE_LINE_BYTES) == TRACE_LINE_BYTES;
    space->line_address[oldest] = address;
    space->line_used[oldest] = fetched ? ++space->reads : 0;
    return fetched ? space->lines[oldest] : NULL;
}

static int read_memory(struct pprofd_trace *request, uintptr_t address, void *bytes, size_t size)
{
    struct trace_space *const space = (struct trace_space *)request;
    for (size_t done = 0; done < size;) {
        const size_t offset = (address + done) % TRACE_LINE_BYTES;
        const size_t part = MINIMUM(size - done, TRACE_LINE_BYTES - offset);
        const uint8_t *const line = find_line(space, address + done - offset);
        if (!line)
            return -EFAULT;
        copy_bytes((uint8_t *)bytes + done, line + offset, part);
        done += part;
    }
    return 0;
}

static void run_one(struct trace_space *space, const struct pprofd_tracer *tracer, size_t number)
{
    struct traces *const traces = &space->traces;
    const size_t capacity = TRACED_FRAMES_MAX - traces->total;
    space->request = (struct pprofd_trace){.size = sizeof space->request,
                                           .frames = traces->frames + traces->total,
                                           .capacity = capacity,
                                           .tid = space->target->tid,
                                           .thread = space->target->handle,
                                           .read = read_memory};
    const unsigned result = tracer->trace(tracer->context, &space->request);
    const bool sane = result <= PPROFD_TRACE_FAILURE && space->request.count <= capacity;
    traces->results[number] = (uint8_t)(sane ? result : PPROFD_TRACE_FAILURE);
    traces->counts[number] =
        (uint16_t)(sane && result != PPROFD_TRACE_EMPTY ? space->request.count : 0);
    traces->total += traces->counts[number];
}

static void run_all(struct trace_space *space, const struct trace_target *target)
{
    space->target = target;
    space->reads = 0;
    for (size_t i = 0; i < TRACE_LINES; i++)
        space->line_used[i] = 0;
    space->traces.total = 0;
    for (size_t number = 0; number < TRACERS_MAX; number++) {
        const struct pprofd_tracer *const tracer = target->tracer(target->context, number);
        space->traces.counts[number] = 0;
        space->traces.results[number] = TRACE_NOT_RUN;
        if (tracer && (target->is_caller || tracer->flags & PPROFD_TRACER_ANY_THREAD))
            run_one(space, tracer, number);
    }
}

/* The signals that fall due during a slow trace come before the thread has moved. Tracing for each
 * would stop it for ever, so they share its frames. */
void tracers_run(struct trace_space *space, const struct trace_target *target)
{
    const int64_t began_ns = target->place ? monotonic_ns() : 0;
    if (target->place && target->place == space->place && began_ns < space->kept_until_ns)
        return;
    run_all(space, target);
    const int64_t ended_ns = target->place ? monotonic_ns() : 0;
    space->place = target->place;
    space->kept_until_ns = ended_ns + (ended_ns - began_ns) / 2;
}
