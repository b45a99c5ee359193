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

static size_t read_many(struct pprofd_trace *request, const struct pprofd_range *ranges,
                        size_t count, void *bytes)
{
    const struct trace_target *const target = ((const struct trace_space *)request)->target;
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += ranges[i].size;
    if (target->fetch_many && target->fetch_many(target->context, ranges, count, bytes, size))
        return count;
    for (size_t i = 0, done = 0; i < count; done += ranges[i++].size)
        if (read_memory(request, ranges[i].start, (uint8_t *)bytes + done, ranges[i].size) < 0)
            return i;
    return count;
}

static bool copy_ahead(struct read_ahead *ahead, uint64_t address, uint8_t *to, size_t size)
{
    for (size_t piece; size > 0; address += piece, to += piece, size -= piece) {
        piece = read_ahead_piece(ahead, address, size);
        const uint8_t *const from = read_ahead_find(ahead, address, piece);
        if (!from)
            return false;
        copy_bytes(to, from, piece);
    }
    return true;
}

static int read_memory_ahead(struct pprofd_trace *request, uintptr_t address, void *bytes,
                             size_t size)
{
    struct read_ahead *const ahead = &((struct trace_space *)request)->ahead;
    if (copy_ahead(ahead, address, bytes, size))
        return 0;
    const int status = read_memory(request, address, bytes, size);
    if (status == 0)
        read_ahead_want(ahead, address, size);
    return status;
}

static size_t read_many_ahead(struct pprofd_trace *request, const struct pprofd_range *ranges,
                              size_t count, void *bytes)
{
    struct read_ahead *const ahead = &((struct trace_space *)request)->ahead;
    uint8_t *to = bytes;
    size_t done = 0;
    while (done < count && copy_ahead(ahead, ranges[done].start, to, ranges[done].size))
        to += ranges[done++].size;
    if (done == count)
        return count;
    for (size_t read = read_many(request, ranges + done, count - done, to); read > 0;
         read--, done++)
        read_ahead_want(ahead, ranges[done].start, ranges[done].size);
    return done;
}

void tracers_read_ahead(struct pprofd_trace *request)
{
    struct trace_space *const space = (struct trace_space *)request;
    const struct trace_target *const target = space->target;
    struct read_ahead *const ahead = &space->ahead;
    if (!target->fetch_many)
        return;
    request->read = read_memory_ahead;
    request->read_many = read_many_ahead;
    if (space->ahead_serial == space->serial)
        return;
    space->ahead_serial = space->serial;
    const size_t size = read_ahead_plan(ahead, target->ranges_are_costly);
    if (size > 0 &&
        !target->fetch_many(target->context, ahead->ranges, ahead->count, ahead->words, size))
        read_ahead_clear(ahead);
}

const void *tracers_find_ahead(struct pprofd_trace *request, uint64_t address, size_t size)
{
    return request->read == read_memory_ahead
               ? read_ahead_find(&((struct trace_space *)request)->ahead, address, size)
               : NULL;
}

static int read_stack(struct pprofd_trace *request, uintptr_t address, uintptr_t *word)
{
    struct stack_view *const stack = ((const struct trace_space *)request)->target->stack;
    uint64_t value;
    if (!stack || !stack_view_read(stack, address, &value))
        return -EFAULT;
    *word = (uintptr_t)value;
    return 0;
}

void tracers_set_registers(struct trace_space *space, const struct cursor *cursor, bool has_all)
{
    const uint64_t *const values = cursor->registers.values;
    struct pprofd_registers *const registers = &space->registers;
    registers->size = sizeof *registers;
    registers->pc = values[REGISTER_PC];
    registers->sp = values[REGISTER_SP];
    registers->fp = values[REGISTER_FP];
    for (size_t i = 0; i < COUNT_OF(registers->general); i++) {
        const bool is_followed =
            i == REGISTER_PC || i == REGISTER_SP || i == REGISTER_FP || i == REGISTER_EXTRA;
        registers->general[i] = i < REGISTER_COUNT && (has_all || is_followed) ? values[i] : 0;
        __asm__("" : "+r"(i));
    }
    space->interrupted = cursor->interrupted;
}

void tracers_begin(struct trace_space *space, const struct trace_target *target)
{
    space->target = target;
    space->serial++;
    space->reads = 0;
    for (size_t i = 0; i < TRACE_LINES; i++)
        space->line_used[i] = 0;
}

/* An assignment of the whole may be compiled to a call of memset. */
struct pprofd_trace *tracers_request(struct trace_space *space, struct pprofd_frame *frames,
                                     size_t capacity)
{
    struct pprofd_trace *const request = &space->request;
    request->size = sizeof *request;
    request->frames = frames;
    request->capacity = capacity;
    request->count = 0;
    request->tid = space->target->tid;
    request->thread = space->target->handle;
    request->read = read_memory;
    request->read_many = read_many;
    request->read_stack = read_stack;
    request->registers = &space->registers;
    request->interrupted = space->interrupted;
    request->notes = NULL;
    request->note_count = 0;
    request->scratch = space->scratch;
    request->scratch_size = sizeof space->scratch;
    return request;
}

enum pprofd_trace_result tracers_check(struct trace_space *space, unsigned result, size_t capacity)
{
    const bool sane = result <= PPROFD_TRACE_FAILURE && space->request.count <= capacity;
    if (!sane || result == PPROFD_TRACE_EMPTY)
        space->request.count = 0;
    return sane ? result : PPROFD_TRACE_FAILURE;
}

static void run_one(struct trace_space *space, const struct pprofd_tracer *tracer, size_t number)
{
    struct traces *const traces = &space->traces;
    const size_t capacity = TRACED_FRAMES_MAX - traces->total;
    struct pprofd_trace *const request =
        tracers_request(space, traces->frames + traces->total, capacity);
    traces->results[number] =
        (uint8_t)tracers_check(space, tracer->trace(tracer->context, request), capacity);
    traces->counts[number] = (uint16_t)request->count;
    traces->total += request->count;
}

static void run_all(struct trace_space *space, const struct trace_target *target)
{
    tracers_begin(space, target);
    space->traces.total = 0;
    for (size_t number = 0; number < TRACERS_MAX; number++) {
        const struct pprofd_tracer *const tracer =
            target->numbers & 1U << number ? target->tracer(target->context, number) : NULL;
        space->traces.counts[number] = 0;
        space->traces.results[number] = TRACE_NOT_RUN;
        if (tracer && tracer->trace &&
            (target->is_caller || tracer->flags & PPROFD_TRACER_ANY_THREAD))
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
