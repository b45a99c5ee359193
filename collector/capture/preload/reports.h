/* What libpprofd.so gives the two libraries that wrap allocators and locks. They see every call;
 * only the few that are to be sampled come here. None of this allocates, waits or changes errno. */
#pragma once

#include "collector/capture/heap.h"

struct heap_countdown {
    uint64_t left_bytes;
    uint64_t random;    /* changes whenever a gap is drawn */
    int64_t rate_bytes; /* that the gap was drawn at; 0 before a thread's first */
};

EXPORT extern THREAD_LOCAL struct heap_countdown pprofd_private_countdown;

/* Counts an allocation. If this returns true, pprofd_private_sample_block must follow. */
static inline bool heap_count(size_t size)
{
    uint64_t *const left_bytes = &pprofd_private_countdown.left_bytes;
    return UNLIKELY(__builtin_sub_overflow(*left_bytes, size, left_bytes));
}

/* What the caller allocates until the block ends is not counted. */
static inline uint64_t heap_pause(void)
{
    const uint64_t left_bytes = pprofd_private_countdown.left_bytes;
    pprofd_private_countdown.left_bytes = UINT64_MAX;
    return left_bytes;
}

static inline void heap_resume(const uint64_t *left_bytes)
{
    pprofd_private_countdown.left_bytes = *left_bytes;
}

/* Whether no wrapper has seen an allocation since the pause began. */
static inline bool heap_paused_and_idle(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    return pprofd_private_countdown.left_bytes == UINT64_MAX;
}

#define UNCOUNTED CLEANUP(heap_resume) __attribute__((unused)) const uint64_t paused_ = heap_pause()

/* `address` is 0 if the allocation failed. */
EXPORT void pprofd_private_sample_block(uintptr_t address, size_t size, const void *return_address);

static inline bool heap_may_hold(uintptr_t address)
{
    return UNLIKELY(live_table_may_hold(&pprofd_private_heap.blocks, address));
}

/* Has the heap profile say that some of the process's blocks may be missing. */
EXPORT void pprofd_private_heap_unfollowed(enum unfollowed what);
/* False once any thread has installed a seccomp filter, which may bind the others too. */
EXPORT bool pprofd_private_may_call_kernel(void);

/* Set while libpprofd-locks.so times a call that may wait through syscall(), which is then the same
 * wait. */
EXPORT extern THREAD_LOCAL bool pprofd_private_in_wrapped_wait;

/* The time, or 0 if this thread's waits are not being measured. */
EXPORT int64_t pprofd_private_wait_clock(void);
/* A wait of PROFILE_BLOCK, or a debt of PROFILE_MUTEX. The stack begins in the caller. */
EXPORT void pprofd_private_waited(enum profile_kind kind, int64_t delay_ns, int64_t now_ns,
                                  uint32_t waiters, uint32_t contentions);
/* A wait that no holder will be charged for. */
EXPORT void pprofd_private_wait_lost(int64_t delay_ns);
