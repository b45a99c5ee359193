/* Samples the allocations and waits that the wrapping libraries, or the program itself, report. */
#include "collector/capture/preload/reports.h"
#include "collector/base/public.h"

#include "collector/capture/preload/state.h"

#include <sys/auxv.h>

/* Until the profiler first starts, when its settings are not yet known. */
enum { EARLY_RATE_BYTES = 512 << 10 };
/* No machine has a block so large; a wrong report of one must not overflow the sums. */
#define BLOCK_BYTES_MAX ((size_t)BY_WORD_SIZE(UINT64_C(1) << 46, SIZE_MAX - 1))

THREAD_LOCAL struct heap_countdown pprofd_private_countdown;
THREAD_LOCAL bool pprofd_private_in_wrapped_wait;

static THREAD_LOCAL struct wait_sampler wait_sampler;
static _Atomic int64_t rate_bytes = EARLY_RATE_BYTES;

static bool is_our_work(void)
{
    return this_thread.own || this_thread.quiet > 0;
}

static struct reporter reporter_at(const void *return_address)
{
    return (struct reporter){&library.registry, this_thread.slot, is_confined(), return_address};
}

/* Differs between threads, processes and runs, with no system call. */
static uint64_t new_seed(void)
{
    static _Atomic uint64_t seeds;
    const int saved_errno = errno;
    const void *const entropy = (const void *)getauxval(AT_RANDOM);
    errno = saved_errno;
    /* The C library makes its canaries of these bytes, so only half as many bits are kept. */
    const uint64_t run = entropy ? hash_bytes(entropy, 16) << 32 : 0;
    return hash_word(hash_word(run + (uint64_t)library.pid) + ++seeds);
}

static void forget_gap(void)
{
    pprofd_private_countdown = (struct heap_countdown){0};
}

/* Children that all inherited one gap would all sample the same block, or all miss it. */
__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_gap);
}

static void draw_gap(struct heap_countdown *countdown)
{
    countdown->rate_bytes = rate_bytes;
    countdown->left_bytes = allocation_gap(countdown->rate_bytes, &countdown->random);
}

void pprofd_private_sample_block(uintptr_t address, size_t size, const void *return_address)
{
    struct heap_countdown *const countdown = &pprofd_private_countdown;
    if (countdown->rate_bytes == 0) {
        countdown->random = new_seed();
        draw_gap(countdown);
        if (!heap_count(size))
            return;
    }
    const int64_t drawn_at_bytes = countdown->rate_bytes;
    draw_gap(countdown);
    if (address == 0 || size > BLOCK_BYTES_MAX || is_our_work())
        return;
    const struct weight weight =
        allocation_weight((int64_t)size, drawn_at_bytes, &countdown->random);
    const struct reporter reporter = reporter_at(return_address);
    heap_add(library.running ? &reporter : NULL, address, size, weight);
}

void pprofd_private_heap_unfollowed(enum unfollowed what)
{
    heap_note_unfollowed(&library.registry, what);
}

bool pprofd_private_may_call_kernel(void)
{
    return !is_confined() && library.registry.any_confined == 0;
}

/* An arena's first block may have the address of the malloc block that holds the arena. */
static uintptr_t reported_address(const void *block)
{
    return ~(uintptr_t)block;
}

void pprofd_heap_allocated(const void *block, size_t size)
{
    if (!block || !heap_count(size))
        return;
    heap_note_reported(&library.registry);
    pprofd_private_sample_block(reported_address(block), size, __builtin_return_address(0));
}

void pprofd_heap_freed(const void *block)
{
    if (heap_may_hold(reported_address(block)))
        live_table_remove(&pprofd_private_heap.blocks, reported_address(block));
}

int64_t pprofd_private_wait_clock(void)
{
    if (!library.running || is_our_work())
        return 0;
    const struct reporter reporter = reporter_at(NULL);
    /* The fine clock may need a system call, or an instruction that strict seccomp forbids. */
    return clock_ns(reporter_may_call_kernel(&reporter) ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE);
}

void pprofd_private_waited(enum profile_kind kind, int64_t delay_ns, int64_t now_ns,
                           uint32_t waiters, uint32_t contentions)
{
    if (wait_sampler.random == 0)
        wait_sampler.random = new_seed();
    struct weight weight = wait_weight(&wait_sampler, delay_ns, now_ns);
    weight.count *= contentions;
    const struct reporter reporter = reporter_at(__builtin_return_address(0));
    if (library.running && weight.count > 0)
        reports_wait(&library.registry, &reporter, kind, weight, waiters);
}

void pprofd_private_wait_lost(int64_t delay_ns)
{
    if (library.running)
        reports_wait(&library.registry, NULL, PROFILE_MUTEX, (struct weight){1, delay_ns}, 0);
}

/* By trial, since a program's own malloc and its stub for another's look alike from here. */
static bool malloc_is_wrapped(void)
{
    void *(*volatile const allocate)(size_t) = malloc;
    UNCOUNTED;
    free(allocate(1));
    return !heap_paused_and_idle();
}

void heap_started(const struct settings *settings)
{
    /* Without the wrappers, a program need not be made to start its allocator. */
    heap_note_malloc_wrapped(&library.registry,
                             library.registry.channel->heap.wrappers && malloc_is_wrapped());
    rate_bytes = settings->heap_rate_bytes;
    forget_gap();
}
