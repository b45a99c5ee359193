/* Runs in signal handlers: of the C library it uses only clock_gettime, on a clock that never
 * needs a system call unless there are tracers. */
#include "collector/capture/capture.h"

#include "collector/capture/tracer_list.h"

enum {
    WORD = sizeof(uint64_t),
    COPY_BYTES_MAX = STACK_COPY_BYTES_MAX / 5 * 4,
    GATHERER_SILENCE_NS = 2 * SECOND_NS,
};

static uint32_t record_words(const struct capture_space *space)
{
    const uint32_t words = sizeof space->record / WORD + space->record.count;
    if (LIKELY(!space->record.traced))
        return words;
    const struct traces *const traces = &space->tracing.traces;
    return words + traces_words(traces) + (traces->total > 0 ? space->record.count : 0);
}

HOT static uint64_t *write_record(uint64_t *to, const struct capture_space *space)
{
    to = copy_words(to, &space->record, sizeof space->record / WORD);
    to = copy_words(to, space->addresses, space->record.count);
    if (LIKELY(!space->record.traced))
        return to;
    const struct traces *const traces = &space->tracing.traces;
    to = copy_words(to, traces, traces_words(traces));
    return copy_words(to, space->stack_pointers, traces->total > 0 ? space->record.count : 0);
}

HOT static bool queue_finished(const struct ring *ring, const struct capture_space *space)
{
    const uint32_t words = record_words(space);
    uint64_t *const to = ring_reserve(ring, words);
    if (!to)
        return false;
    write_record(to, space);
    ring_commit(ring, words);
    return true;
}

/* How much of a stack may be copied, and how much of a ring that must leave free. A burst of deep
 * stacks shortens its copies long before it loses samples. */
static const struct allowance {
    size_t copy_bytes;
    size_t spare_bytes;
} allowances[] = {
    {COPY_BYTES_MAX, SHARED_RING_BYTES / 4 * 3},
    {COPY_BYTES_MAX / 8, SHARED_RING_BYTES / 8},
    {PAGE_BYTES_MIN, SHARED_RING_BYTES / 32},
};

_Static_assert((int)COPY_BYTES_MAX < SHARED_RING_BYTES / 4, "an empty ring takes the longest copy");

/* Where the copy cannot reach the root, little beyond a runtime's outermost frame is of use. */
static void shorten_cut_copy(const struct capture_space *space, struct stack_copy *copy)
{
    const struct traces *const traces = &space->tracing.traces;
    if (!copy->cut || !space->record.traced || traces->total == 0)
        return;
    const uint64_t depth = (uintptr_t)traces->frames[traces->total - 1].stack_address - copy->start;
    if (depth < copy->size)
        copy->size = MINIMUM(copy->size, depth / WORD * WORD + ROOT_END_BYTES);
}

static bool queue_unfinished(const struct ring *ring, const struct capture_space *space,
                             struct allowance allowance)
{
    const uint32_t fixed_words = record_words(space) + sizeof(struct unfinished) / WORD;
    struct stack_copy copies[STACK_COPIES_MAX];
    const bool is_certain =
        stack_reader_plan(&space->stack, space->walk.cursor.registers.values[REGISTER_SP],
                          allowance.copy_bytes, copies);
    if (copies[1].size > 0)
        shorten_cut_copy(space, &copies[0]);
    size_t bytes = 0;
    for (size_t i = 0; i < STACK_COPIES_MAX; i++)
        bytes += copies[i].size;
    if ((size_t)ring_room(ring) * WORD < bytes + allowance.spare_bytes)
        return false;
    uint64_t *const first = ring_reserve(ring, fixed_words + (uint32_t)(bytes / WORD));
    if (!first)
        return false;
    struct unfinished *const rest = (struct unfinished *)write_record(first, space);
    const uint64_t *const end =
        stack_reader_copy(&space->stack, is_certain, copies, (uint64_t *)(rest + 1));
    unfinished_write(rest, &space->walk.cursor, copies);
    ring_commit(ring, (uint32_t)(end - first));
    return true;
}

/* A gatherer in another process may have been stopped or killed, and the rings would then fill
 * with samples that nobody reads. Threads that race here only disagree for a moment. */
static bool gatherer_is_silent(struct registry *registry, int64_t now_ns)
{
    if (!registry->supervised)
        return false;
    const uint32_t beat = registry->channel->heartbeat;
    if (registry->heartbeat.changed_ns == 0 ||
        atomic_exchange(&registry->heartbeat.count, beat) != beat)
        registry->heartbeat.changed_ns = now_ns;
    return now_ns - registry->heartbeat.changed_ns > GATHERER_SILENCE_NS;
}

/* With no allowance, the record is queued as it is. */
static bool queue_shared(struct registry *registry, const struct capture_space *space,
                         const struct allowance *allowance)
{
    struct channel *const channel = registry->channel;
    const bool silent = gatherer_is_silent(registry, space->record.time_ns);
    for (size_t i = 0; i < (silent ? 1 : SHARED_RINGS); i++) {
        const struct ring ring = channel_shared_ring(channel, i);
        if ((silent && ring_room(&ring) < ring.capacity / 4 * 3) ||
            !lock_try(&channel->shared[i].lock))
            continue;
        const bool queued =
            allowance ? queue_unfinished(&ring, space, *allowance) : queue_finished(&ring, space);
        lock_release_tried(&channel->shared[i].lock);
        if (queued)
            return true;
    }
    return false;
}

HOT static bool queue_and_end(struct thread *thread)
{
    struct registry *const registry = thread->registry;
    struct capture_space *const space = thread->space;
    bool queued = false;
    for (size_t i = 0; space->record.end == WALK_MISS && !queued && i < COUNT_OF(allowances); i++)
        queued = queue_shared(registry, space, &allowances[i]);
    if (!queued) {
        if (space->record.end == WALK_MISS)
            space->record.end = MARKER_NO_ROOM;
        queued = queue_finished(&thread->ring, space) || queue_shared(registry, space, NULL);
    }
    atomic_store_explicit(&registry->channel->pending, true, memory_order_release);
    atomic_store_explicit(&thread->capturing, false, memory_order_release);
    return queued;
}

HOT struct record *capture_begin(struct thread *thread, uint8_t kind)
{
    /* Only this thread and its signal handlers come here, so no atomic exchange is needed. */
    if (atomic_load_explicit(&thread->capturing, memory_order_acquire))
        return NULL;
    atomic_store_explicit(&thread->capturing, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);

    const struct thread_slot *const slot = thread->slot;
    struct record *const record = &thread->space->record;
    record->kind = kind;
    record->leaf = MARKER_NONE;
    record->traced = false;
    record->slot = thread->number;
    record->generation =
        atomic_load_explicit(&thread->registry->channel->generation, memory_order_acquire);
    record->tid = atomic_load_explicit(&slot->tid, memory_order_relaxed);
    record->time_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    record->values[0] = record->values[1] = 0;
    record->key = record->caller = 0;
    record->span = (struct trace_span){0};
    record->labels = atomic_load_explicit(&slot->labels, memory_order_acquire);
    for (size_t i = 0; i < COUNT_OF(record->name); i++)
        record->name[i] = atomic_load_explicit(&slot->name[i], memory_order_relaxed);
    return record;
}

/* Tracers often read the thread's stack, for which it is enough to ask about the page. */
static size_t fetch_for_tracer(void *context, uint64_t address, void *bytes, size_t size)
{
    struct stack_reader *const stack = context;
    const struct live_range own = stack->ranges[0];
    if (address + size <= own.start || address >= own.limit ||
        address % PAGE_BYTES_MIN + size > PAGE_BYTES_MIN)
        return stack_reader_fetch(stack, address, bytes, size);
    if (!stack_reader_can_read(stack, address))
        return 0;
    copy_words(bytes, pointer_to(address), size / WORD);
    return size;
}

static bool fetch_many_for_tracer(void *context, const struct pprofd_range *ranges, size_t count,
                                  void *bytes, size_t size)
{
    const struct stack_reader *const stack = context;
    return stack_reader_fetch_many(stack, ranges, count, bytes, size,
                                   stack->thread->space->record.caller == 0);
}

static const struct pprofd_tracer *tracer_at(void *context, size_t number)
{
    const struct stack_reader *const stack = context;
    const struct registry *const registry = stack->thread->registry;
    return tracer_list_get(&registry->tracers, number);
}

static uint64_t hash_registers(const struct registers *registers)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        hash = hash_word(hash) + registers->values[i];
    return hash | 1;
}

HOT static void walk_stack(struct thread *thread)
{
    struct capture_space *const space = thread->space;
    const struct registry *const registry = thread->registry;
    const uint32_t generation = space->record.generation;
    const struct known_rules rules = {
        &registry->channel->rules,
        registry->inherited.generation == generation ? registry->inherited.rules : NULL};
    space->record.end = (uint8_t)walker_run(&space->walk, rules, &space->memo, generation);
    space->record.count = (uint16_t)space->walk.count;
}

/* The walk comes first, so that the tracers know where it stopped. */
__attribute__((noinline)) static void walk_and_trace(struct thread *thread, uint32_t numbers)
{
    struct capture_space *const space = thread->space;
    struct stack_view *const view = &space->stack.view;
    const bool timed = space->record.caller == 0 && !thread_may_be_confined(thread);
    struct trace_target target = {
        .tid = space->record.tid,
        .handle = atomic_load_explicit(&thread->slot->handle, memory_order_relaxed),
        .is_caller = true,
        .place = timed ? hash_registers(&space->walk.cursor.registers) : 0,
        .numbers = numbers,
        .stack = view,
        .fetch = fetch_for_tracer,
        .fetch_many = fetch_many_for_tracer,
        .ranges_are_costly = stack_reader_pins_ranges(&space->stack, space->record.caller == 0),
        .tracer = tracer_at,
        .context = &space->stack,
    };
    tracers_set_registers(&space->tracing, &space->walk.cursor, space->record.caller == 0);
    space->walk.stack_pointers = space->stack_pointers;
    walk_stack(thread);

    const uint64_t walked_page = view->readable_page;
    /* Going on from there takes guesses, which a confined thread cannot check. */
    target.unfinished = space->record.end == WALK_MISS && !thread_may_be_confined(thread)
                            ? &space->walk.cursor
                            : NULL;
    view->by_table = true;
    tracers_run(&space->tracing, &target);
    view->readable_page = walked_page;
    space->record.traced = true;
}

__attribute__((noinline)) static void add_runtime_stacks(const struct channel *channel,
                                                         struct stack_reader *stack)
{
    const struct sampled_thread sampled = {stack->first_sp, fetch_for_tracer, stack};
    struct pprofd_range ranges[RUNTIME_STACKS_MAX];
    const size_t count = tracer_list_stacks(channel, &sampled, ranges);
    for (size_t i = 0; i < count; i++)
        stack_reader_add(stack,
                         (struct live_range){ranges[i].start, ranges[i].start + ranges[i].size});
}

static void capture_span(const struct thread *thread, struct trace_span *span)
{
    const union tls_place place = {
        .word =
            atomic_load_explicit(&thread->registry->channel->thread_context, memory_order_relaxed)};
    *span = slot_span(thread->slot);
    if (UNLIKELY(place.word != 0) && !span_is_set(span))
        thread_context_read(place, (uintptr_t)__builtin_thread_pointer(),
                            (struct word_reader){thread_read_words, thread}, span);
}

HOT bool capture_stack(struct thread *thread, const stack_t *alternate)
{
    struct capture_space *const space = thread->space;
    struct walk *const walk = &space->walk;
    if (space->record.kind == PROFILE_CPU || space->record.kind == PROFILE_THREADS)
        capture_span(thread, &space->record.span);
    stack_reader_open(&space->stack, thread, &walk->cursor, alternate);
    walk->cursor.interrupted = true;
    walk->cursor.guessed = false;
    walk->stack = &space->stack.view;
    walk->addresses = space->addresses;
    walk->count = 0;
    walk->stack_pointers = NULL;
    const struct channel *const channel = thread->registry->channel;
    const uint32_t tracers = tracer_list_numbers(&thread->registry->tracers, channel);
    if (UNLIKELY(tracers != 0) && space->record.kind != RECORD_THREAD_ROOT &&
        tracer_list_any_traces(&thread->registry->tracers, tracers))
        walk_and_trace(thread, tracers);
    else
        walk_stack(thread);
    if (UNLIKELY(tracers != 0) && space->record.end == WALK_MISS && !thread_may_be_confined(thread))
        add_runtime_stacks(channel, &space->stack);
    return queue_and_end(thread);
}

__attribute__((noinline)) bool capture_caller(struct thread *thread, const void *return_address)
{
    thread->space->record.caller = (uintptr_t)return_address;
    arch_registers_here(thread->space->walk.cursor.registers.values);
    const bool queued = capture_stack(thread, NULL);
    /* This frame must still be there while it is walked. */
    __asm__ volatile("");
    return queued;
}

bool capture_unsampled(struct thread *thread)
{
    struct capture_space *const space = thread->space;
    space->addresses[0] = atomic_load_explicit(&thread->slot->start_address, memory_order_relaxed);
    space->record.count = space->addresses[0] != 0;
    space->record.leaf = MARKER_UNSAMPLED;
    space->record.end = WALK_ROOT;
    return queue_and_end(thread);
}
