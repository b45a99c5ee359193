#include "collector/sample/threads.h"

#include "collector/base/buffer.h"
#include "collector/base/signal_stack.h"
#include "collector/sample/capture.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* The kernel maps nothing else within 128 MiB of the main stack's top, whatever the limit. */
#define MAIN_STACK_BYTES_MAX (120 * MIB)

extern void *__libc_stack_end;

struct registry registry;

int registry_open(void)
{
    if (registry.threads)
        return 0;
    const size_t threads_size = THREADS_MAX * sizeof *registry.threads;
    char *const memory = pages_allocate(threads_size + (size_t)SHARED_RINGS * SHARED_RING_BYTES);
    if (!memory)
        return -ENOMEM;
    for (size_t i = 0; i < SHARED_RINGS; i++) {
        registry.shared[i].ring.words = (uint64_t *)(memory + threads_size + i * SHARED_RING_BYTES);
        registry.shared[i].ring.capacity = SHARED_RING_BYTES / sizeof(uint64_t);
    }
    registry.threads = (struct thread *)memory;
    return 0;
}

/* A guard page, the signal stack, the capture space and the ring. */
static bool map_memory(struct thread *thread)
{
    const size_t page = (size_t)getpagesize();
    const size_t space = page + ROUND_UP((size_t)SIGNAL_STACK_BYTES, 64);
    const size_t ring = ROUND_UP(space + sizeof *thread->space, 64);
    char *const memory = pages_allocate(ring + THREAD_RING_BYTES);
    if (!memory || mprotect(memory, page, PROT_NONE) < 0) {
        pages_free(memory, ring + THREAD_RING_BYTES);
        return false;
    }
    thread->signal_stack = memory + page;
    thread->space = (struct capture_space *)(memory + space);
    thread->ring.words = (uint64_t *)(memory + ring);
    thread->ring.capacity = THREAD_RING_BYTES / sizeof(uint64_t);
    return true;
}

static struct thread *pop_free(void)
{
    uint64_t list = atomic_load(&registry.free_list);
    while ((uint32_t)list != 0) {
        struct thread *const thread = &registry.threads[(uint32_t)list - 1];
        const uint64_t rest = ((list >> 32) + 1) << 32 | atomic_load(&thread->next_free);
        if (atomic_compare_exchange_weak(&registry.free_list, &list, rest))
            return thread;
    }
    return NULL;
}

static struct thread *take_unused(void)
{
    uint32_t used = atomic_load(&registry.used);
    while (used < THREADS_MAX)
        if (atomic_compare_exchange_weak(&registry.used, &used, used + 1))
            return &registry.threads[used];
    return NULL;
}

static void reset(struct thread *thread)
{
    atomic_store(&thread->tid, 0);
    atomic_store(&thread->timer, NO_TIMER);
    atomic_store(&thread->capturing, false);
    atomic_store(&thread->confined, false);
    atomic_store(&thread->foreign, false);
    atomic_store(&thread->labels, 0);
    atomic_store(&thread->unanswered, 0);
    atomic_store(&thread->freeze, 0);
    atomic_store(&thread->stack_high, 0);
    atomic_store(&thread->start_address, 0);
    atomic_store(&thread->handle, 0);
    atomic_store(&thread->period_ns, 0);
    atomic_store(&thread->state, THREAD_STARTING);
}

struct thread *thread_claim(void)
{
    struct thread *thread = pop_free();
    if (!thread)
        thread = take_unused();
    if (!thread)
        return NULL;
    if (!thread->space && !map_memory(thread)) {
        thread_release(thread);
        return NULL;
    }
    reset(thread);
    return thread;
}

void thread_release(struct thread *thread)
{
    atomic_store(&thread->state, THREAD_FREE);
    const uint64_t position = (uint64_t)(thread - registry.threads) + 1;
    uint64_t list = atomic_load(&registry.free_list);
    do
        atomic_store(&thread->next_free, (uint32_t)list);
    while (!atomic_compare_exchange_weak(&registry.free_list, &list,
                                         ((list >> 32) + 1) << 32 | position));
}

/* The other threads' memory is left where it is, untouched and so still shared with the parent. */
struct thread *registry_after_fork(struct thread *self)
{
    struct thread kept = {0};
    if (self)
        memcpy(&kept, self, sizeof kept);
    const size_t size = registry_used() * sizeof kept;
    memset(registry.threads, 0, size);
    atomic_store(&registry.used, self ? 1 : 0);
    atomic_store(&registry.free_list, 0);
    atomic_store(&registry.pending, false);
    for (size_t i = 0; i < SHARED_RINGS; i++) {
        lock_release_tried(&registry.shared[i].lock);
        ring_reset(&registry.shared[i].ring);
    }
    if (!self)
        return NULL;
    self = memcpy(registry.threads, &kept, sizeof kept);
    lock_release_tried(&self->lock);
    ring_reset(&self->ring);
    atomic_store(&self->timer, NO_TIMER);
    atomic_store(&self->freeze, 0);
    atomic_store(&self->period_ns, 0);
    atomic_store(&self->lost_ns, 0);
    atomic_store(&self->unsampled_ns, 0);
    self->seen_cpu_ns = 0;
    return self;
}

void thread_set_name(struct thread *thread, const char *name)
{
    uint64_t words[COUNT_OF(thread->name)] = {0};
    memcpy(words, name, strnlen(name, THREAD_NAME_MAX - 1));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        atomic_store_explicit(&thread->name[i], words[i], memory_order_relaxed);
}

void thread_get_name(const struct thread *thread, char name[THREAD_NAME_MAX])
{
    uint64_t words[COUNT_OF(thread->name)];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = atomic_load_explicit(&thread->name[i], memory_order_relaxed);
    memcpy(name, words, THREAD_NAME_MAX);
}

void thread_set_stack(struct thread *thread, uint64_t low, uint64_t high)
{
    atomic_store_explicit(&thread->stack_low, low, memory_order_relaxed);
    atomic_store_explicit(&thread->stack_high, high, memory_order_release);
}

void thread_set_main_stack(struct thread *thread)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    /* The arguments lie above, so a few more words can be read. */
    const uint64_t high = (uintptr_t)__libc_stack_end + 4 * sizeof(uint64_t);
    /* The limit counts from the mapping's top, where the program's path is. */
    const uint64_t top = ROUND_UP(getauxval(AT_EXECFN) + PATH_MAX, (uint64_t)getpagesize());
    thread_set_stack(thread, MAXIMUM(top, high) - MINIMUM(limit.rlim_cur, MAIN_STACK_BYTES_MAX),
                     high);
    atomic_store(&thread->start_address, getauxval(AT_ENTRY));
}

struct thread *thread_find_by_handle(pthread_t handle)
{
    FOR_EACH_THREAD (thread)
        if (thread_state(thread) != THREAD_FREE && atomic_load(&thread->handle) == handle)
            return thread;
    return NULL;
}
