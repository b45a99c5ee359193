/* What the wrappers in libpprofd-heap.so share. Each calls the next definition of its own name, so
 * the program keeps its allocator, and every block is exactly as that allocator made it. */
#pragma once

#include "collector/capture/preload/reports.h"

/* An allocator's functions may call one another through our wrappers, as operator new calls malloc.
 * The innermost counts the block; one further out sees that the countdown has moved. Nothing has to
 * be undone, so exceptions can pass. */
struct allocation {
    uint64_t left_bytes;
    uint64_t random;
};

static inline struct allocation allocation_begin(void)
{
    return (struct allocation){pprofd_private_countdown.left_bytes,
                               pprofd_private_countdown.random};
}

/* Always inlined, so that the return address is the wrapper's. */
__attribute__((always_inline)) static inline void *allocation_end(struct allocation before,
                                                                  void *block, size_t size)
{
    /* The compiler believes that an allocator leaves our variables alone. */
    atomic_signal_fence(memory_order_seq_cst);
    if (before.left_bytes == pprofd_private_countdown.left_bytes &&
        before.random == pprofd_private_countdown.random && heap_count(size))
        pprofd_private_sample_block((uintptr_t)block, size, __builtin_return_address(0));
    return block;
}

/* Before the allocator has the block, since it may then give the address to another thread. */
static inline void allocation_forget(void *block)
{
    if (heap_may_hold((uintptr_t)block))
        live_table_remove(&pprofd_private_heap.blocks, (uintptr_t)block);
}

/* Around a call that may move or free a block, or fail and leave it. */
static inline live_ticket reallocation_begin(void *block)
{
    return heap_may_hold((uintptr_t)block)
               ? live_table_detach(&pprofd_private_heap.blocks, (uintptr_t)block)
               : 0;
}

static inline void reallocation_end(live_ticket ticket, uintptr_t address, bool failed)
{
    if (UNLIKELY(ticket))
        live_table_settle(&pprofd_private_heap.blocks, ticket, address, failed);
}

/* A program that asks how large a block really is, as Redis does, counts all of it as its own. */
static inline size_t allocation_measured(void *block, size_t size)
{
    if (heap_may_hold((uintptr_t)block))
        live_table_enlarge(&pprofd_private_heap.blocks, (uintptr_t)block, size);
    return size;
}

/* The address of the malloc that ours calls, or 0. */
uintptr_t allocator_next_malloc(void);

/* While this is above 0, the thread may be in dlmopen, and calloc must tell of each call. */
extern THREAD_LOCAL int allocator_dlmopen_calls_left;
void allocator_watch_dlmopen(size_t element_size, const void *caller);

/* The next definition of a name, or `fallback`. Keeps errno, and leaves no error for dlerror. */
void *allocator_find(const char *name, void *fallback);

/* Each finds the next definitions of one file's wrappers, if that is still to do. */
void allocator_find_cxx(void);
void allocator_find_dlmopen(void);
void allocator_find_extensions(void);

/* Defines NEXT(name) for each X(name, fallback, ...) in a list. They are found together, so that
 * they belong together: by library_prepare, or at the first call if that is sooner. */
#define NEXT(name)                                                                                 \
    (__extension__({                                                                               \
        if (UNLIKELY(!atomic_load_explicit(&next_##name, memory_order_relaxed)))                   \
            find_next();                                                                           \
        (__typeof__(&(name)))atomic_load_explicit(&next_##name, memory_order_relaxed);             \
    }))
#define NEXT_VARIABLE(name, ...) static void *_Atomic next_##name;
#define NEXT_LOOK_UP(name, fallback, ...)                                                          \
    if (!next_##name)                                                                              \
        next_##name = allocator_find(#name, (void *)(fallback));
#define NEXT_FUNCTIONS(list)                                                                       \
    list(NEXT_VARIABLE) __attribute__((constructor, noinline, cold)) static void find_next(void)   \
    {                                                                                              \
        list(NEXT_LOOK_UP)                                                                         \
    }

#define WRAP_ALLOCATE(name, parameters, arguments, size)                                           \
    EXPORT void *name parameters                                                                   \
    {                                                                                              \
        __typeof__(&(name)) const next = NEXT(name);                                               \
        const struct allocation before = allocation_begin();                                       \
        return allocation_end(before, next arguments, size);                                       \
    }

/* These name their parameters `block` and `size`. With a size of 0, null means that it was freed.
 */
#define WRAP_REALLOCATE(name, parameters, arguments)                                               \
    EXPORT void *name parameters                                                                   \
    {                                                                                              \
        __typeof__(&(name)) const next = NEXT(name);                                               \
        const uintptr_t address = (uintptr_t)block;                                                \
        const live_ticket ticket = reallocation_begin(block);                                      \
        const struct allocation before = allocation_begin();                                       \
        void *const moved = next arguments;                                                        \
        reallocation_end(ticket, address, !moved && size > 0);                                     \
        return allocation_end(before, moved, size);                                                \
    }

/* The rare work is apart, so that the common path is a test and a jump. */
#define WRAP_FREE(name, parameters, arguments)                                                     \
    __attribute__((noinline)) static void forget_and_##name parameters                             \
    {                                                                                              \
        allocation_forget(block);                                                                  \
        NEXT(name) arguments;                                                                      \
    }                                                                                              \
    EXPORT void name parameters                                                                    \
    {                                                                                              \
        __typeof__(&(name)) const next = atomic_load_explicit(&next_##name, memory_order_relaxed); \
        if (heap_may_hold((uintptr_t)block) || UNLIKELY(!next))                                    \
            forget_and_##name arguments;                                                           \
        else                                                                                       \
            next arguments;                                                                        \
    }

#define WRAP_POSIX_MEMALIGN(name)                                                                  \
    EXPORT int name(void **result, size_t alignment, size_t size)                                  \
    {                                                                                              \
        __typeof__(&(name)) const next = NEXT(name);                                               \
        const struct allocation before = allocation_begin();                                       \
        const int error = next(result, alignment, size);                                           \
        allocation_end(before, error == 0 ? *result : NULL, size);                                 \
        return error;                                                                              \
    }
