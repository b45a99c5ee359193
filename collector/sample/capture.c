/* Runs in signal handlers: of the C library it uses only clock_gettime, on a clock that never
 * needs a system call unless there are tracers. */
#include "collector/sample/capture.h"

#include "collector/base/clock.h"
#include "collector/base/raw_syscall.h"

#include <sys/uio.h>

enum {
    WORD = sizeof(uint64_t),
    COPY_BYTES_MAX = 512 << 10,
    UNBOUNDED_COPY_BYTES_MAX = 64 << 10, /* from a stack whose top is not known */
    OVERFLOW_PAGES_MAX = 4,
    SIGNAL_FRAME_BYTES_MAX = 16 << 10,
};

typedef uint64_t any_word __attribute__((may_alias));

/* Not memcpy, which a host may replace with something that checks or locks. */
__attribute__((no_sanitize("address", "thread"))) static uint64_t *
copy_words(uint64_t *to, const void *from, size_t count)
{
    const any_word *const words = from;
    for (size_t i = 0; i < count; i++) {
        to[i] = words[i];
        __asm__("" : "+r"(i));
    }
    return to + count;
}

static bool contains(struct live_range range, uint64_t address)
{
    return address >= range.start && address < range.limit;
}

static bool may_be_confined(const struct thread *thread)
{
    return atomic_load_explicit(&thread->confined, memory_order_relaxed) ||
           (atomic_load_explicit(&thread->foreign, memory_order_relaxed) &&
            atomic_load_explicit(&registry.any_confined, memory_order_relaxed));
}

/* Reads memory that may not be there. Returns how many bytes were. */
static size_t fetch(const struct thread *thread, uint64_t address, void *bytes, size_t size)
{
    if (may_be_confined(thread))
        return 0;
    const struct iovec local = {bytes, size};
    const struct iovec remote = {(void *)address, size};
    const long got =
        RAW_SYSCALL(SYS_process_vm_readv, atomic_load_explicit(&thread->tid, memory_order_relaxed),
                    &local, 1, &remote, 1);
    return got > 0 ? (size_t)got : 0;
}

static void view_range(struct stack_view *view, struct live_range range)
{
    view->start = range.start;
    view->size = range.limit - range.start;
    view->bytes = (const uint8_t *)range.start;
}

static bool move_view(struct stack_view *view, uint64_t address)
{
    const struct live_stack *const stack = (const struct live_stack *)view;
    for (size_t i = 0; i < STACK_COPIES_MAX; i++)
        if (contains(stack->ranges[i], address)) {
            view_range(view, stack->ranges[i]);
            return true;
        }
    uint64_t *const fetched = stack->thread->space->fetched;
    view->start = address / FETCH_BYTES * FETCH_BYTES;
    view->size = fetch(stack->thread, view->start, fetched, FETCH_BYTES);
    view->bytes = (const uint8_t *)fetched;
    return view->size > 0;
}

/* The part of a stack that is in use, or nothing if the stack pointer is elsewhere. */
static struct live_range in_use(struct live_range stack, uint64_t sp)
{
    if (!contains(stack, sp))
        return (struct live_range){0, 0};
    const uint64_t start = sp - stack.start <= RED_ZONE_BYTES ? stack.start : sp - RED_ZONE_BYTES;
    return (struct live_range){ROUND_UP(start, WORD), stack.limit / WORD * WORD};
}

/* The outermost signal frame lies near an alternate stack's top, and records that very stack. */
__attribute__((no_sanitize("address", "thread"))) static uint64_t
interrupted_sp(const stack_t *alternate, struct live_range range)
{
    const size_t sp_offset = arch_context_offset(REGISTER_SP);
    for (uint64_t depth = sp_offset + WORD;
         depth <= range.limit - range.start && depth < SIGNAL_FRAME_BYTES_MAX; depth += WORD) {
        const ucontext_t *const context = (const ucontext_t *)(range.limit - depth);
        if (context->uc_stack.ss_sp == alternate->ss_sp &&
            context->uc_stack.ss_size == alternate->ss_size)
            return *(const any_word *)(range.limit - depth + sp_offset);
    }
    return 0;
}

/* The handler may be there because the stack overflowed, leaving its pointer beyond the end. */
static struct live_range readable_part(const struct thread *thread, struct live_range range)
{
    uint64_t word;
    for (int i = 0; i < OVERFLOW_PAGES_MAX && range.start < range.limit; i++) {
        if (fetch(thread, range.start, &word, sizeof word) == sizeof word)
            return range;
        range.start = ROUND_UP(range.start + 1, FETCH_BYTES);
    }
    return (struct live_range){0, 0};
}

static void find_stacks(struct thread *thread, const stack_t *alternate)
{
    struct live_stack *const stack = &thread->space->stack;
    struct cursor *const cursor = &thread->space->walk.cursor;
    const uint64_t sp = cursor->registers.values[REGISTER_SP];
    struct live_range own;
    own.limit = atomic_load_explicit(&thread->stack_high, memory_order_acquire);
    own.start = atomic_load_explicit(&thread->stack_low, memory_order_relaxed);

    stack->ranges[0] = in_use(own, sp);
    stack->ranges[1] = (struct live_range){0, 0};
    cursor->root = contains(own, sp) ? own.limit : 0;
    if (alternate && UNLIKELY(sp - (uintptr_t)alternate->ss_sp < alternate->ss_size)) {
        const uint64_t start = (uintptr_t)alternate->ss_sp;
        stack->ranges[0] = in_use((struct live_range){start, start + alternate->ss_size}, sp);
        stack->ranges[1] =
            readable_part(thread, in_use(own, interrupted_sp(alternate, stack->ranges[0])));
        cursor->root = stack->ranges[1].limit;
    }
    stack->thread = thread;
    stack->view.move = move_view;
    view_range(&stack->view, stack->ranges[0]);
}

static uint32_t record_words(const struct capture_space *space)
{
    const uint32_t words = sizeof space->record / WORD + space->record.count;
    if (LIKELY(!space->record.traced))
        return words;
    const struct traces *const traces = &space->tracing.traces;
    return words + traces_words(traces) + (traces->total > 0 ? space->record.count : 0);
}

static uint64_t *write_record(uint64_t *to, const struct capture_space *space)
{
    to = copy_words(to, &space->record, sizeof space->record / WORD);
    to = copy_words(to, space->addresses, space->record.count);
    if (LIKELY(!space->record.traced))
        return to;
    const struct traces *const traces = &space->tracing.traces;
    to = copy_words(to, traces, traces_words(traces));
    return copy_words(to, space->stack_pointers, traces->total > 0 ? space->record.count : 0);
}

static bool queue_finished(struct ring *ring, struct thread *thread)
{
    const uint32_t words = record_words(thread->space);
    uint64_t *const to = ring_reserve(ring, words);
    if (!to)
        return false;
    write_record(to, thread->space);
    ring_commit(ring, words);
    return true;
}

/* Chooses what to copy, within `budget` bytes. Returns whether it can be read directly. */
static bool plan_copies(const struct capture_space *space, size_t budget,
                        struct stack_copy copies[STACK_COPIES_MAX])
{
    const uint64_t sp = space->walk.cursor.registers.values[REGISTER_SP];
    const struct live_range *const ranges = space->stack.ranges;
    const bool in_first = contains(ranges[0], sp);
    const bool bounded = in_first || contains(ranges[1], sp);
    const uint64_t start = sp / WORD * WORD;
    const struct live_range wanted[STACK_COPIES_MAX] = {
        bounded ? in_use(ranges[in_first ? 0 : 1], sp)
                : (struct live_range){start, start + UNBOUNDED_COPY_BYTES_MAX},
        in_first ? ranges[1] : (struct live_range){0, 0},
    };
    for (size_t i = 0; i < STACK_COPIES_MAX; i++) {
        const uint64_t whole = wanted[i].limit - wanted[i].start;
        const uint64_t size = MINIMUM(whole, budget);
        copies[i] = (struct stack_copy){wanted[i].start, size, NULL, size < whole};
        budget -= size;
    }
    return bounded;
}

/* How much of a stack may be copied, and how much of a ring that must leave free. A burst of deep
 * stacks shortens its copies long before it loses samples. */
static const struct allowance {
    size_t copy_bytes;
    size_t spare_bytes;
} allowances[] = {
    {COPY_BYTES_MAX, SHARED_RING_BYTES / 4 * 3},
    {COPY_BYTES_MAX / 8, SHARED_RING_BYTES / 8},
    {FETCH_BYTES, SHARED_RING_BYTES / 32},
};

static bool queue_unfinished(struct ring *ring, struct thread *thread, struct allowance allowance)
{
    const struct capture_space *const space = thread->space;
    const uint32_t fixed_words = record_words(space) + sizeof(struct unfinished) / WORD;
    struct stack_copy copies[STACK_COPIES_MAX];
    const bool bounded = plan_copies(space, allowance.copy_bytes, copies);
    if ((size_t)ring_room(ring) * WORD < copies[0].size + copies[1].size + allowance.spare_bytes)
        return false;
    uint64_t *const first =
        ring_reserve(ring, fixed_words + (uint32_t)((copies[0].size + copies[1].size) / WORD));
    if (!first)
        return false;

    struct unfinished *const rest = (struct unfinished *)write_record(first, space);
    uint64_t *to = (uint64_t *)(rest + 1);
    if (bounded) {
        for (size_t i = 0; i < STACK_COPIES_MAX; i++)
            to = copy_words(to, (const void *)copies[i].start, copies[i].size / WORD);
    } else {
        const size_t got = fetch(thread, copies[0].start, to, copies[0].size) / WORD * WORD;
        copies[0].cut = got == copies[0].size;
        copies[0].size = got;
        to += got / WORD;
    }
    copy_words((uint64_t *)&rest->cursor, &space->walk.cursor, sizeof rest->cursor / WORD);
    copy_words((uint64_t *)rest->copies, copies, sizeof copies / WORD);
    ring_commit(ring, (uint32_t)(to - first));
    return true;
}

/* With no allowance, the record is queued as it is. */
static bool queue_shared(struct thread *thread, const struct allowance *allowance)
{
    for (size_t i = 0; i < SHARED_RINGS; i++) {
        struct shared_ring *const shared = &registry.shared[i];
        if (!lock_try(&shared->lock))
            continue;
        const bool queued = allowance ? queue_unfinished(&shared->ring, thread, *allowance)
                                      : queue_finished(&shared->ring, thread);
        lock_release_tried(&shared->lock);
        if (queued)
            return true;
    }
    return false;
}

static bool queue_and_end(struct thread *thread)
{
    struct record *const record = &thread->space->record;
    bool queued = false;
    for (size_t i = 0; record->end == WALK_MISS && !queued && i < COUNT_OF(allowances); i++)
        queued = queue_shared(thread, &allowances[i]);
    if (!queued) {
        if (record->end == WALK_MISS)
            record->end = MARKER_NO_ROOM;
        queued = queue_finished(&thread->ring, thread) || queue_shared(thread, NULL);
    }
    atomic_store_explicit(&registry.pending, true, memory_order_release);
    atomic_store_explicit(&thread->capturing, false, memory_order_release);
    return queued;
}

struct record *capture_begin(struct thread *thread, enum profile_kind kind)
{
    /* Only this thread and its signal handlers come here, so no atomic exchange is needed. */
    if (atomic_load_explicit(&thread->capturing, memory_order_acquire))
        return NULL;
    atomic_store_explicit(&thread->capturing, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);

    struct record *const record = &thread->space->record;
    record->kind = (uint8_t)kind;
    record->leaf = MARKER_NONE;
    record->traced = false;
    record->generation = atomic_load_explicit(&registry.generation, memory_order_acquire);
    record->tid = atomic_load_explicit(&thread->tid, memory_order_relaxed);
    record->time_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    record->values[0] = record->values[1] = 0;
    record->key = record->caller = 0;
    record->labels = atomic_load_explicit(&thread->labels, memory_order_acquire);
    for (size_t i = 0; i < COUNT_OF(record->name); i++)
        record->name[i] = atomic_load_explicit(&thread->name[i], memory_order_relaxed);
    return record;
}

static size_t fetch_for_tracer(const void *thread, uint64_t address, void *bytes, size_t size)
{
    return fetch(thread, address, bytes, size);
}

static uint64_t hash_registers(const struct registers *registers)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        hash = hash_word(hash) + registers->values[i];
    return hash | 1;
}

__attribute__((noinline)) static void run_tracers(struct thread *thread)
{
    struct capture_space *const space = thread->space;
    const bool timed = space->record.caller == 0 && !may_be_confined(thread);
    const struct trace_target target = {
        .tid = space->record.tid,
        .handle = atomic_load_explicit(&thread->handle, memory_order_relaxed),
        .is_caller = true,
        .place = timed ? hash_registers(&space->walk.cursor.registers) : 0,
        .direct_start = space->stack.ranges[0].start,
        .direct_limit = space->stack.ranges[0].limit,
        .fetch = fetch_for_tracer,
        .context = thread,
    };
    tracers_run(&space->tracing, &target);
    space->record.traced = true;
    if (space->tracing.traces.total > 0)
        space->walk.stack_pointers = space->stack_pointers;
}

bool capture_stack(struct thread *thread, const stack_t *alternate)
{
    struct capture_space *const space = thread->space;
    struct walk *const walk = &space->walk;
    find_stacks(thread, alternate);
    walk->cursor.interrupted = true;
    walk->cursor.guessed = false;
    walk->stack = &space->stack.view;
    walk->addresses = space->addresses;
    walk->count = 0;
    walk->stack_pointers = NULL;
    if (UNLIKELY(tracers_exist()))
        run_tracers(thread);
    space->record.end =
        (uint8_t)walker_run(walk, registry.cache, &space->memo, space->record.generation);
    space->record.count = (uint16_t)walk->count;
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

bool capture_marker(struct thread *thread, enum marker leaf)
{
    struct capture_space *const space = thread->space;
    space->addresses[0] = atomic_load_explicit(&thread->start_address, memory_order_relaxed);
    space->record.count = space->addresses[0] != 0;
    space->record.leaf = (uint8_t)leaf;
    space->record.end = WALK_ROOT;
    return queue_and_end(thread);
}
