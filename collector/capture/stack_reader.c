/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/capture/stack_reader.h"

#include "collector/base/raw_syscall.h"
#include "collector/base/valgrind.h"
#include "collector/capture/capture.h"

#include <errno.h>
#include <sys/uio.h>

enum {
    WORD = sizeof(uint64_t),
    UNBOUNDED_COPY_BYTES_MAX = 64 << 10, /* from a stack whose top is not known */
    CHECKED_PAGES = 64,
    LOOK_BACK_BYTES = 256, /* a walk goes upwards, but a frame's words are read in any order */
};

typedef uint64_t any_word __attribute__((may_alias));
typedef uintptr_t any_pointer __attribute__((may_alias));

HOT __attribute__((no_sanitize("address", "thread"))) uint64_t *
copy_words(uint64_t *to, const void *from, size_t count)
{
    const any_word *const words = from;
    for (size_t i = 0; i < count; i++) {
        to[i] = words[i];
        __asm__("" : "+r"(i));
    }
    return to + count;
}

static void zero_words(uint64_t *to, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        to[i] = 0;
        __asm__("" : "+r"(i));
    }
}

static bool contains(struct live_range range, uint64_t address)
{
    return address >= range.start && address < range.limit;
}

/* The kernel reads a signal mask before it looks at what to do with it, so this changes nothing.
 * It is the cheapest call that reads memory, and no filter that lets a C library run forbids it.
 * Valgrind would complain of it. */
static bool kernel_can_read(uint64_t address)
{
    enum { NO_SUCH_CHANGE = -1, KERNEL_MASK_BYTES = 8 };
    if (address != (uintptr_t)address)
        return false;
    if (RUNNING_ON_VALGRIND) {
        char byte;
        const struct iovec local = {&byte, 1}, remote = {pointer_to(address), 1};
        return RAW_SYSCALL(SYS_process_vm_readv, RAW_SYSCALL(SYS_gettid), &local, 1, &remote, 1) ==
               1;
    }
    return address >= WORD && RAW_SYSCALL(SYS_rt_sigprocmask, NO_SUCH_CHANGE, address / WORD * WORD,
                                          NULL, KERNEL_MASK_BYTES) == -EINVAL;
}

/* A thread that must make no system call believes its unwind tables, and no guess. */
static bool can_read(struct stack_view *view, uint64_t address)
{
    struct stack_reader *const reader = (struct stack_reader *)view;
    if (thread_may_be_confined(reader->thread))
        return view->by_table;
    const uint64_t page = address / PAGE_BYTES_MIN - reader->ranges[0].start / PAGE_BYTES_MIN;
    const uint64_t bit = page < CHECKED_PAGES ? UINT64_C(1) << page : 0;
    if (!(reader->checked_pages & bit) && !kernel_can_read(address))
        return false;
    reader->checked_pages |= bit;
    return true;
}

bool stack_reader_can_read(struct stack_reader *reader, uint64_t address)
{
    return can_read(&reader->view, address);
}

/* Returns how many bytes it read, or a negative errno. */
static long read_by_kernel(const struct thread *thread, uint64_t address, void *bytes, size_t size)
{
    const struct iovec local = {bytes, size};
    const struct iovec remote = {pointer_to(address), size};
    return RAW_SYSCALL(SYS_process_vm_readv,
                       atomic_load_explicit(&thread->slot->tid, memory_order_relaxed), &local, 1,
                       &remote, 1);
}

size_t stack_reader_fetch(const struct stack_reader *reader, uint64_t address, void *bytes,
                          size_t size)
{
    const long got = thread_may_be_confined(reader->thread)
                         ? 0
                         : read_by_kernel(reader->thread, address, bytes, size);
    return (size_t)MAXIMUM(got, 0);
}

_Static_assert(sizeof(struct pprofd_range) == sizeof(struct iovec), "the kernel is given ranges");

/* The kernel pins each page of the other process's side, but copies the caller's own directly. So
 * the many ranges are on the caller's side, and it writes them to itself. It only reads under a
 * filter that came with the process, as in a container, and outside our signal handler: a wrapper
 * may be running in a child that no fork handler saw, where the slot's id is the parent's. */
bool stack_reader_pins_ranges(const struct stack_reader *reader, bool in_handler)
{
    return reader->thread->registry->filtered || !in_handler;
}

bool stack_reader_fetch_many(const struct stack_reader *reader, const struct pprofd_range *ranges,
                             size_t count, void *bytes, size_t size, bool in_handler)
{
    const struct thread *const thread = reader->thread;
    const pid_t tid = atomic_load_explicit(&thread->slot->tid, memory_order_relaxed);
    const struct iovec all = {bytes, size};
    if (thread_may_be_confined(thread) || RUNNING_ON_VALGRIND)
        return false;
    return (stack_reader_pins_ranges(reader, in_handler)
                ? RAW_SYSCALL(SYS_process_vm_readv, tid, &all, 1, ranges, count)
                : RAW_SYSCALL(SYS_process_vm_writev, tid, ranges, count, &all, 1)) == (long)size;
}

static void view_range(struct stack_view *view, struct live_range range)
{
    view->start = range.start;
    view->size = range.limit - range.start;
    view->bytes = pointer_to(range.start);
    view->can_read = can_read;
}

static bool move_view(struct stack_view *view, uint64_t address)
{
    struct stack_reader *const reader = (struct stack_reader *)view;
    for (size_t i = 0; i < THREAD_STACKS_MAX; i++)
        if (contains(reader->ranges[i], address)) {
            view_range(view, reader->ranges[i]);
            return true;
        }
    const uint64_t offset = address % PAGE_BYTES_MIN / WORD * WORD;
    const uint64_t skipped = offset - MINIMUM(offset, (uint64_t)LOOK_BACK_BYTES);
    view->start = address / PAGE_BYTES_MIN * PAGE_BYTES_MIN + skipped;
    view->size = stack_reader_fetch(reader, view->start, reader->fetched, PAGE_BYTES_MIN - skipped);
    view->bytes = (const uint8_t *)reader->fetched;
    view->can_read = NULL;
    return view->size > 0;
}

/* The part of a stack that is in use, or nothing if the stack pointer is elsewhere. */
static struct live_range in_use(struct live_range stack, uint64_t sp)
{
    if (!contains(stack, sp))
        return (struct live_range){0, 0};
    const uint64_t start = sp - stack.start <= RED_ZONE_BYTES ? stack.start : sp - RED_ZONE_BYTES;
    /* A 32-bit stack pointer may be in the middle of one of our words. */
    return (struct live_range){ROUND_UP(start, sizeof(uintptr_t)) / WORD * WORD,
                               stack.limit / WORD * WORD};
}

/* The outermost signal frame lies near an alternate stack's top, and records that very stack, or
 * has a mark instead. The kernel wrote it, so all that lies above it can be read. */
__attribute__((no_sanitize("address", "thread"))) static uint64_t
interrupted_sp(const struct thread *thread, const stack_t *alternate, struct live_range range)
{
    const size_t sp_offset = arch_context_offset(REGISTER_SP);
    uint64_t checked = ROUND_UP(range.limit, PAGE_BYTES_MIN) - PAGE_BYTES_MIN;
    for (uint64_t depth = ROUND_UP(sp_offset, WORD) + WORD;
         depth <= range.limit - range.start && depth < SIGNAL_FRAME_BYTES_MAX; depth += WORD) {
        const uint64_t at = range.limit - depth;
        if (at < checked && !thread_may_be_confined(thread) && !kernel_can_read(at))
            break;
        checked = MINIMUM(checked, at / PAGE_BYTES_MIN * PAGE_BYTES_MIN);
        const ucontext_t *const context = pointer_to(at);
        if (arch_context_lacks_stack(context->uc_flags) ||
            (context->uc_stack.ss_sp == alternate->ss_sp &&
             context->uc_stack.ss_size == alternate->ss_size))
            return *(const any_pointer *)pointer_to(at + sp_offset);
    }
    return 0;
}

HOT void stack_reader_open(struct stack_reader *reader, const struct thread *thread,
                           struct cursor *cursor, const stack_t *alternate)
{
    const uint64_t sp = cursor->registers.values[REGISTER_SP];
    struct live_range own;
    own.limit = atomic_load_explicit(&thread->slot->stack_high, memory_order_acquire);
    own.start = atomic_load_explicit(&thread->slot->stack_low, memory_order_relaxed);

    reader->ranges[0] = in_use(own, sp);
    reader->ranges[1] = (struct live_range){0, 0};
    cursor->root = contains(own, sp) ? own.limit : 0;
    if (alternate && UNLIKELY(sp - (uintptr_t)alternate->ss_sp < alternate->ss_size)) {
        const uint64_t start = (uintptr_t)alternate->ss_sp;
        reader->ranges[0] = in_use((struct live_range){start, start + alternate->ss_size}, sp);
        reader->ranges[1] = in_use(own, interrupted_sp(thread, alternate, reader->ranges[0]));
        cursor->root = reader->ranges[1].limit;
    }
    reader->thread = thread;
    reader->first_sp = sp;
    reader->checked_pages = 0;
    reader->added_count = 0;
    reader->view.move = move_view;
    reader->view.readable_page = 0;
    view_range(&reader->view, reader->ranges[0]);
}

/* The last page that the walk read, or else the one that the thread was using, from `sp` up. */
static struct live_range certain_part(const struct stack_reader *reader, struct live_range range,
                                      uint64_t sp)
{
    const uint64_t page = reader->view.readable_page * PAGE_BYTES_MIN;
    /* With no red zone, a signal may find the stack pointer in a guard page. A wrapper's is not. */
    const bool pushed_here =
        sp == reader->first_sp && (RED_ZONE_BYTES > 0 || reader->thread->space->record.caller != 0);
    const uint64_t start = page != 0 || !pushed_here ? page : sp / PAGE_BYTES_MIN * PAGE_BYTES_MIN;
    const struct live_range part = {MAXIMUM(range.start, start),
                                    MINIMUM(range.limit, start + PAGE_BYTES_MIN)};
    return part.start < part.limit ? part : (struct live_range){range.start, range.start};
}

static void plan_root_end(struct stack_copy *leaf_end, struct stack_copy *root_end, uint64_t limit)
{
    if (!leaf_end->cut || leaf_end->size < 2 * (uint64_t)ROOT_END_BYTES || root_end->start != 0)
        return;
    leaf_end->size -= ROOT_END_BYTES;
    *root_end = (struct stack_copy){limit - ROOT_END_BYTES, ROOT_END_BYTES, NULL, false};
}

/* A runtime that runs on the thread's own stack does not know where that begins. */
void stack_reader_add(struct stack_reader *reader, struct live_range stack)
{
    const struct thread_slot *const slot = reader->thread->slot;
    const struct live_range own = {slot->stack_low, slot->stack_high};
    if (contains(own, stack.start))
        stack.limit = own.limit;
    stack = (struct live_range){stack.start / WORD * WORD, stack.limit / WORD * WORD};
    if (stack.start < stack.limit && reader->added_count < RUNTIME_STACKS_MAX)
        reader->added[reader->added_count++] = stack;
}

/* Empty if no stack is known to hold the address. */
static struct live_range stack_at(const struct stack_reader *reader, uint64_t address)
{
    for (size_t i = 0; i < THREAD_STACKS_MAX; i++)
        if (contains(reader->ranges[i], address))
            return reader->ranges[i];
    for (size_t i = 0; i < reader->added_count; i++)
        if (contains(reader->added[i], address))
            return reader->added[i];
    return (struct live_range){0, 0};
}

bool stack_reader_plan(const struct stack_reader *reader, uint64_t sp, size_t budget,
                       struct stack_copy copies[STACK_COPIES_MAX])
{
    const struct live_range none = {0, 0}, current = stack_at(reader, sp);
    const bool bounded = current.limit != 0;
    /* Asked once, since another thread's filter can change the answer. */
    const bool is_certain = thread_may_be_confined(reader->thread);
    const uint64_t start = sp / WORD * WORD;
    struct live_range wanted[STACK_COPIES_MAX];
    wanted[0] = bounded ? in_use(current, sp)
                        : (struct live_range){start, start + UNBOUNDED_COPY_BYTES_MAX};
    wanted[1] = contains(reader->ranges[0], sp) ? reader->ranges[1] : none;
    for (size_t i = 0; i < RUNTIME_STACKS_MAX; i++) {
        const struct live_range added = i < reader->added_count ? reader->added[i] : none;
        const bool is_taken = added.limit == wanted[0].limit || added.limit == wanted[1].limit;
        wanted[THREAD_STACKS_MAX + i] = is_taken ? none : added;
    }
    for (size_t i = 0; i < STACK_COPIES_MAX; i++) {
        struct live_range range = wanted[i];
        if (is_certain)
            range = bounded ? certain_part(reader, range, sp) : (struct live_range){start, start};
        const uint64_t size = MINIMUM(range.limit - range.start, budget);
        copies[i] = (struct stack_copy){
            range.start, size, NULL, range.start + size < wanted[i].limit && (bounded || size > 0)};
        budget -= size;
    }
    if (bounded)
        plan_root_end(&copies[0], &copies[1], wanted[0].limit);
    return is_certain;
}

/* Copies until a page cannot be read, and returns how many bytes that was. process_vm_readv leaves
 * no moment for another thread to protect a page that we have checked, but a filter that the
 * process was born under may punish it, and a sandbox may lack it. Valgrind would take the dead
 * pointers that it copied for live ones, and miss the host's leaks. */
static size_t copy_readable(const struct thread *thread, uint64_t start, uint64_t *to, size_t size)
{
    const long got = thread->registry->filtered || RUNNING_ON_VALGRIND
                         ? -EPERM
                         : read_by_kernel(thread, start, to, size);
    if (got >= 0 || got == -EFAULT)
        return (size_t)MAXIMUM(got, 0);
    size_t done = 0;
    while (done < size && kernel_can_read(start + done)) {
        const size_t part = MINIMUM(PAGE_BYTES_MIN - (start + done) % PAGE_BYTES_MIN, size - done);
        copy_words(to + done / WORD, pointer_to(start + done), part / WORD);
        done += part;
    }
    return done;
}

bool thread_read_words(const void *thread, uint64_t address, uint64_t *words, size_t count)
{
    return !thread_may_be_confined(thread) &&
           copy_readable(thread, address, words, count * WORD) == count * WORD;
}

/* A guard page becomes zeros, so that the frames above it are not lost. */
static void copy_across_holes(const struct thread *thread, const struct stack_copy *copy,
                              uint64_t *to)
{
    for (size_t done = 0; done < copy->size;) {
        done += copy_readable(thread, copy->start + done, to + done / WORD, copy->size - done);
        const size_t hole =
            MINIMUM(PAGE_BYTES_MIN - (copy->start + done) % PAGE_BYTES_MIN, copy->size - done);
        zero_words(to + done / WORD, hole / WORD);
        done += hole;
    }
}

uint64_t *stack_reader_copy(const struct stack_reader *reader, bool is_certain,
                            struct stack_copy copies[STACK_COPIES_MAX], uint64_t *to)
{
    for (struct stack_copy *copy = copies; copy < copies + STACK_COPIES_MAX; copy++) {
        if (is_certain) {
            copy_words(to, pointer_to(copy->start), copy->size / WORD);
        } else if (stack_at(reader, copy->start).limit != 0) {
            copy_across_holes(reader->thread, copy, to);
        } else if (copy->size > 0) {
            const size_t got = copy_readable(reader->thread, copy->start, to, copy->size);
            copy->cut = got == copy->size;
            copy->size = got / WORD * WORD;
        }
        to += copy->size / WORD;
    }
    return to;
}
