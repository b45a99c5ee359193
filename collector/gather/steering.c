#include "collector/gather/steering.h"

#include "collector/gather/target.h"

#include <string.h>

enum { LATE_TRACE_NS_MAX = 5 * MILLISECOND_NS };

static const struct pprofd_tracer *find_tracer(struct target *target, size_t number)
{
    if (number >= HOST_TRACERS_MAX)
        return runtimes_tracer(&target->runtimes, number - HOST_TRACERS_MAX);
    return target->channel ? target->operations->tracer(target, number) : NULL;
}

/* One that is not there is looked for again, since the walk may find its runtime. */
const struct pprofd_tracer *steering_tracer(struct steering *steering, size_t number)
{
    if (!steering->tracers[number])
        steering->tracers[number] = find_tracer(steering->target, number);
    return steering->tracers[number];
}

static const struct pprofd_tracer *tracer_at(void *context, size_t number)
{
    return steering_tracer(context, number);
}

void steering_refresh_claims(struct target *target)
{
    struct claim claims[CLAIMS_MAX];
    struct pprofd_range ranges[CLAIMS_MAX];
    size_t count = 0;
    target->claimed_ns = monotonic_ns();
    target->unwinder.space.claims_are_stale = false;
    for (size_t number = 0; number < TRACERS_MAX; number++) {
        const struct pprofd_tracer *const tracer = find_tracer(target, number);
        const size_t room = CLAIMS_MAX - count;
        const size_t given =
            tracer && tracer->claim ? tracer->claim(tracer->context, ranges, room) : 0;
        if (given == CLAIMS_UNKNOWN)
            return;
        for (size_t i = 0; i < MINIMUM(given, room); i++)
            if (!((uint64_t)(ranges[i].start | ranges[i].size) >> FRAME_OFFSET_BITS))
                claims[count++] = (struct claim){
                    ranges[i].start, (uint64_t)ranges[i].start + ranges[i].size, number};
    }
    address_space_set_claims(&target->unwinder.space, claims, count);
}

static void give_notes(struct pprofd_trace *request, const struct traces *traces, size_t number)
{
    request->notes = traces->frames;
    for (size_t i = 0; i < number; i++)
        request->notes += traces->counts[i];
    request->note_count = traces->counts[number];
}

/* A trial's frames are of no interest, and would overwrite those of the walk that it is for. */
static void add_stepped(struct steering *steering, struct walk *walk, struct stepped_frame frame)
{
    if (!walk->is_trial)
        steering->frames[walk->count] = frame;
    walk_add(walk, STEPPED_ADDRESS + walk->count);
}

static int move_to_caller(struct cursor *cursor, const struct pprofd_registers *caller)
{
    uint64_t *const values = cursor->registers.values;
    values[REGISTER_EXTRA] = caller->general[REGISTER_EXTRA];
    values[REGISTER_PC] = arch_code_address(caller->pc);
    values[REGISTER_SP] = caller->sp;
    values[REGISTER_FP] = caller->fp;
    cursor->interrupted = cursor->guessed = false;
    return caller->pc == 0 ? WALK_ROOT : WALK_ON;
}

static int step(struct steerer *steerer, const struct claim *claim, struct walk *walk)
{
    struct steering *const steering = (struct steering *)steerer;
    const struct pprofd_tracer *const tracer = steering_tracer(steering, claim->tracer);
    if (!tracer || !tracer->step)
        return WALK_MISS;
    const size_t capacity = STACK_FRAMES_MAX - walk->count;
    steering->thread.stack = walk->stack;
    tracers_set_registers(&steering->space, &walk->cursor, walk->cursor.interrupted);
    struct pprofd_trace *const request =
        tracers_request(&steering->space, steering->written, capacity);
    if (steering->traces && tracer->flags & PPROFD_TRACER_NOTES)
        give_notes(request, steering->traces, claim->tracer);
    const enum pprofd_trace_result result =
        tracers_check(&steering->space, tracer->step(tracer->context, request), capacity);
    const struct pprofd_registers *const caller = &steering->space.registers;
    const bool has_moved = caller->pc != walk->cursor.registers.values[REGISTER_PC] ||
                           caller->sp != walk->cursor.registers.values[REGISTER_SP];
    if (result == PPROFD_TRACE_EMPTY)
        return WALK_MISS;

    for (size_t i = 0; i < request->count; i++)
        add_stepped(steering, walk, (struct stepped_frame){steering->written[i], tracer, false});
    if (result == PPROFD_TRACE_SUCCESS && has_moved) {
        if (request->count == 0)
            walk_add(walk, cursor_address(&walk->cursor));
        return move_to_caller(&walk->cursor, caller);
    }
    if (result == PPROFD_TRACE_OVERFLOW || walk->stack->ran_out || walk->count == STACK_FRAMES_MAX)
        return MARKER_TRUNCATED;
    add_stepped(steering, walk, (struct stepped_frame){.tracer = tracer, .is_missing = true});
    return MARKER_NO_UNWIND_INFO;
}

static size_t fetch(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct steering *const steering = context;
    return process_read(steering->target->unwinder.space.memory, address, bytes, size);
}

void steering_begin(struct steering *steering, struct target *target, const struct raw_stack *stack)
{
    if (stack->end == WALK_MISS &&
        target->claimed_ns < MAXIMUM(target->gatherer->now_ns, stack->time_ns))
        steering_refresh_claims(target);
    target->runtimes.process.sample_ns = stack->time_ns;
    target->runtimes.process.is_asleep = false;
    steering->steerer.step = step;
    steering->target = target;
    steering->traces = stack->traces;
    steering->thread = (struct trace_target){.tid = stack->tid,
                                             .handle = stack->handle,
                                             .numbers = (1U << TRACERS_MAX) - 1,
                                             .fetch = fetch,
                                             .tracer = tracer_at,
                                             .context = steering};
    memset(steering->tracers, 0, sizeof steering->tracers);
    tracers_begin(&steering->space, &steering->thread);
    target->unwinder.steerer = &steering->steerer;
}

void steering_trace_sleeper(struct steering *steering, const struct raw_stack *stack)
{
    const struct stack_copy *const copy = &stack->copies[0];
    struct stack_view view = {copy->start, copy->size, .bytes = copy->bytes};
    steering->thread.stack = &view;
    tracers_set_registers(&steering->space, &stack->cursor, true);
    tracers_run(&steering->space, &steering->thread);
    steering->thread.stack = NULL;
    for (size_t number = 0; number < TRACERS_MAX; number++)
        if (steering->space.traces.results[number] != TRACE_NOT_RUN)
            steering->traces = &steering->space.traces;
}

static bool is_still_running(struct target *target, const struct raw_stack *stack)
{
    const struct target_thread *const thread =
        thread_table_find_inner(&target->threads, stack->tid);
    return thread && monotonic_ns() - stack->time_ns < LATE_TRACE_NS_MAX &&
           task_is_runnable(target_task(target, thread->tid), &target->gatherer->text) > 0;
}

/* A frame that lies below the sample's stack pointer was entered later. */
static bool fit_the_stack(const struct traces *traces, const struct raw_stack *stack)
{
    for (size_t i = 0; i < traces->total; i++)
        if (traces->frames[i].stack_address &&
            stack->copies[0].start - (uintptr_t)traces->frames[i].stack_address - RED_ZONE_BYTES <
                STACK_COPY_BYTES_MAX)
            return false;
    return true;
}

/* The thread changed its frames as they were being read, so another reading may do better. */
static bool is_torn(const struct traces *traces, const struct raw_stack *stack)
{
    return memchr(traces->results, PPROFD_TRACE_FAILURE, sizeof traces->results) ||
           !fit_the_stack(traces, stack);
}

void steering_trace_late(struct steering *steering, const struct raw_stack *stack)
{
    struct target *const target = steering->target;
    steering->thread.numbers = 0;
    for (size_t number = HOST_TRACERS_MAX; stack->tid && number < TRACERS_MAX; number++) {
        const struct pprofd_tracer *const tracer = steering_tracer(steering, number);
        if (tracer && tracer->trace && tracer->flags == PPROFD_TRACER_ANY_THREAD) {
            steering->thread.numbers |= 1U << number;
            target->late_tracer = tracer->name;
        }
    }
    if (steering->thread.numbers == 0)
        return;
    steering_trace_sleeper(steering, stack);
    struct traces *const traces = &steering->space.traces;
    if (is_torn(traces, stack) && monotonic_ns() - stack->time_ns < LATE_TRACE_NS_MAX) {
        tracers_begin(&steering->space, &steering->thread);
        steering_trace_sleeper(steering, stack);
    }
    if (traces->total == 0 || (fit_the_stack(traces, stack) && is_still_running(target, stack)))
        return;
    traces->total = 0;
    for (size_t number = 0; number < TRACERS_MAX; number++) {
        if (traces->counts[number] > 0)
            traces->results[number] = PPROFD_TRACE_FAILURE;
        traces->counts[number] = 0;
    }
}

void steering_end(struct steering *steering)
{
    steering->target->unwinder.steerer = NULL;
}
