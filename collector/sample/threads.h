/* The registry of the host's threads, and the state that they share with the collector.
 *
 * A thread that was started through our wrappers claims a slot and gives it back itself. Any other
 * is "foreign": the collector finds it in /proc and looks after its slot. Slots and their memory
 * are reused but never freed, so a stale pointer is always safe to follow. */
#pragma once

#include "collector/base/kind.h"
#include "collector/base/lock.h"
#include "collector/base/ring.h"
#include "collector/base/thread_start.h"
#include "collector/unwind/arch.h"
#include "collector/unwind/rule_cache.h"

#include <pthread.h>
#include <signal.h>

enum {
    THREADS_MAX = 8192, /* each takes two of the process's limited mappings */
    THREAD_RING_BYTES = 16 << 10,
    SHARED_RING_BYTES = 4 << 20,
    SHARED_RINGS = 6,
    NO_TIMER = -1,
};

enum thread_state {
    THREAD_FREE,
    THREAD_STARTING,
    THREAD_LIVE,
    THREAD_ENDED, /* it could not clean up after itself, so the collector will */
};

struct capture_space;

struct thread {
    /* Stored with release once the fields below are set. */
    _Alignas(64) _Atomic uint32_t state;
    /* Keeps the collector off the timer while the thread starts or ends. */
    struct lock lock;
    _Atomic pid_t tid;
    _Atomic int timer;
    _Atomic bool capturing; /* its ring and capture space are in use */
    _Atomic bool confined;  /* under a seccomp filter, where any system call may be fatal */
    _Atomic bool foreign;
    _Atomic uint32_t labels;     /* its present set; see labels.h */
    _Atomic uint32_t unanswered; /* signals sent by ask.h since it last took one */
    _Atomic uint32_t freeze;     /* see freeze.c */
    _Atomic uint64_t name[THREAD_NAME_MAX / sizeof(uint64_t)];
    /* [stack_low, stack_high) is readable from the stack pointer up. `stack_high` is stored last,
     * with release, and is 0 until the bounds are known. */
    _Atomic uint64_t stack_low;
    _Atomic uint64_t stack_high;
    _Atomic uint64_t start_address; /* of the function that it began in, or 0 */
    _Atomic uintptr_t handle;       /* its pthread_t; a foreign thread's first sample tells it */

    /* See timers.h. These are totals that only grow, so relaxed order is enough. */
    _Atomic int64_t period_ns;
    _Atomic int64_t expired_ns;
    _Atomic int64_t charged_ns;
    _Atomic int64_t lost_ns; /* this and the next are charged, but in no ring */
    _Atomic int64_t unsampled_ns;
    int64_t first_expiry_ns; /* on its CPU clock; this and the next are under `lock` */
    int64_t charged_before_ns;

    struct ring ring;
    struct capture_space *space;
    char *signal_stack;
    _Atomic uint32_t next_free;

    struct thread_start start;
    _Atomic uint64_t frozen_registers[REGISTER_COUNT];

    /* The collector's own. */
    int64_t seen_cpu_ns;
    int64_t named_ns;
    int64_t named_at_charge_ns;
};

/* For the records that do not fit a thread's own ring. Whoever holds the lock is the producer. */
struct shared_ring {
    _Alignas(64) struct lock lock;
    struct ring ring;
};

struct registry {
    struct thread *threads;
    _Atomic uint32_t used;      /* slots that have ever been claimed */
    _Atomic uint64_t free_list; /* a count of changes << 32 | the first free slot's index + 1 */
    _Atomic int any_confined;   /* so foreign threads may be confined too */
    _Atomic int signal;
    _Atomic bool signal_lost; /* the host turned out to need it */
    /* A signal to wake the collector is queued; one is enough, and they use the host's quota. */
    _Atomic bool waking;
    /* From a pthread_t to its thread pointer and, if those differ, to the end of its stack. */
    _Atomic uint64_t pointer_above_handle;
    _Atomic uint64_t top_above_handle;
    const struct rule_cache *cache;
    _Alignas(64) _Atomic uint32_t generation; /* the loader's; see address_space.h */
    /* Set with release after a record is written, and exchanged before the rings are read, so
     * that no record waits behind a clear flag. */
    _Alignas(64) _Atomic bool pending;
    struct shared_ring shared[SHARED_RINGS];
};

extern struct registry registry;

/* Can be repeated. */
int registry_open(void);
/* In a forked child: forgets every thread but the caller's, which may be null and may move. */
struct thread *registry_after_fork(struct thread *self);

/* A slot in the state THREAD_STARTING, or null if there is no room. */
struct thread *thread_claim(void);
void thread_release(struct thread *thread);

void thread_set_name(struct thread *thread, const char *name);
void thread_get_name(const struct thread *thread, char name[THREAD_NAME_MAX]);
void thread_set_stack(struct thread *thread, uint64_t low, uint64_t high);
/* For the main thread, whose bounds any thread can work out. */
void thread_set_main_stack(struct thread *thread);
struct thread *thread_find_by_handle(pthread_t handle);

static inline uint32_t registry_used(void)
{
    return atomic_load_explicit(&registry.used, memory_order_acquire);
}

static inline enum thread_state thread_state(const struct thread *thread)
{
    return atomic_load_explicit(&thread->state, memory_order_acquire);
}

#define FOR_EACH_THREAD(each)                                                                      \
    for (struct thread *each = registry.threads, *last_ = each + registry_used(); each < last_;    \
         each++)

/* Safe in a signal handler. */
static inline struct thread *thread_find(pid_t tid)
{
    FOR_EACH_THREAD (thread)
        if (thread_state(thread) == THREAD_LIVE && thread->tid == tid)
            return thread;
    return NULL;
}

/* The kernel's name for another thread's CPU clock. */
static inline clockid_t thread_cpu_clock(pid_t tid)
{
    return (clockid_t)(~(uint32_t)tid << 3 | 6);
}
