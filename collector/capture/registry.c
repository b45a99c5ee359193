/* Claiming and freeing threads' places. Runs in signal handlers: nothing here calls the C library.
 */
#include "collector/capture/registry.h"

#include "collector/base/raw_syscall.h"
#include "collector/capture/capture.h"
#include "collector/capture/signal_stack.h"

#include <sys/mman.h>

/* A whole page, whatever its size, that nothing may touch. */
enum { GUARD_BYTES = 64 << 10 };

void registry_cover_channel(const struct registry *registry)
{
    if (registry->channel && !registry_channel(registry))
        RAW_SYSCALL(CALL_MMAP, registry->channel, sizeof(struct shared_channel),
                    PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
}

/* A guard, the signal stack and the capture space. */
static bool map_memory(struct thread *thread)
{
    const size_t space = GUARD_BYTES + ROUND_UP((size_t)SIGNAL_STACK_BYTES, 64);
    const size_t size = space + sizeof *thread->space;
    const long memory = RAW_SYSCALL(CALL_MMAP, NULL, size, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (raw_failed(memory))
        return false;
    if (RAW_SYSCALL(SYS_mprotect, memory, GUARD_BYTES, PROT_NONE) < 0) {
        RAW_SYSCALL(SYS_munmap, memory, size);
        return false;
    }
    thread->signal_stack = (char *)memory + GUARD_BYTES;
    thread->space = (struct capture_space *)(memory + space);
    return true;
}

static struct thread *pop_free(struct registry *registry)
{
    uint64_t list = atomic_load(&registry->free_list);
    while ((uint32_t)list != 0) {
        struct thread *const thread = &registry->threads[(uint32_t)list - 1];
        const uint64_t rest = ((list >> 32) + 1) << 32 | atomic_load(&thread->next_free);
        if (atomic_compare_exchange_weak(&registry->free_list, &list, rest))
            return thread;
    }
    return NULL;
}

static struct thread *take_unused(struct registry *registry)
{
    struct channel *const channel = registry->channel;
    uint32_t used = atomic_load(&channel->used);
    while (used < THREADS_MAX) {
        if (!atomic_compare_exchange_weak(&channel->used, &used, used + 1))
            continue;
        struct thread *const thread = &registry->threads[used];
        thread->registry = registry;
        thread->number = (uint16_t)used;
        thread->slot = &channel->threads[used];
        thread->ring = channel_thread_ring(channel, used);
        return thread;
    }
    return NULL;
}

static void reset(struct thread *thread)
{
    struct thread_slot *const slot = thread->slot;
    thread->capturing = thread->confined = thread->executing = false;
    thread->unanswered = thread->freeze = 0;
    slot->tid = 0;
    slot->timer = NO_TIMER;
    slot->foreign = slot->stack_wanted = false;
    slot->labels = 0;
    slot_set_span(slot, &(struct trace_span){0});
    slot->stack_high = slot->start_address = slot->handle = 0;
    slot->period_ns = 0;
    slot->state = THREAD_STARTING;
}

struct thread *thread_claim(struct registry *registry)
{
    struct thread *thread = pop_free(registry);
    if (!thread)
        thread = take_unused(registry);
    if (!thread)
        return NULL;
    if (!thread->signal_stack && !map_memory(thread)) {
        thread_release(thread);
        return NULL;
    }
    reset(thread);
    return thread;
}

void thread_set_state(struct thread *thread, enum thread_state state)
{
    if (atomic_exchange(&thread->slot->state, state) != state)
        thread->registry->channel->thread_changes++;
}

void thread_release(struct thread *thread)
{
    thread_set_state(thread, THREAD_FREE);
    uint64_t list = atomic_load(&thread->registry->free_list);
    do
        atomic_store(&thread->next_free, (uint32_t)list);
    while (!atomic_compare_exchange_weak(&thread->registry->free_list, &list,
                                         ((list >> 32) + 1) << 32 | (thread->number + 1U)));
}

void thread_set_main_stack(struct thread *thread)
{
    struct registry *const registry = thread->registry;
    slot_set_stack(thread->slot, registry->main_stack_low, registry->main_stack_high);
    thread->slot->start_address = registry->channel->entry;
}
