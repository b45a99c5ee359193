/* The host's threads, and all else that capturing their stacks needs. The library has one registry,
 * which its wrappers and its signal handler pass down.
 *
 * Each thread has the slot with its own number in the channel. Threads' places and their memory are
 * reused but never freed, so a stale pointer is always safe to follow. */
#pragma once

#include "collector/capture/off_tick.h"
#include "collector/capture/thread_start.h"
#include "collector/capture/tracer_list.h"
#include "collector/channel/channel.h"
#include "collector/unwind/arch.h"

#include <pthread.h>
#include <signal.h>

struct agent_module;
struct capture_space;
struct registry;

struct thread {
    struct registry *registry;
    struct thread_slot *slot;
    struct ring ring;
    struct capture_space *space;
    uint16_t number;             /* or NO_SLOT */
    _Atomic bool capturing;      /* its ring and capture space are in use */
    _Atomic bool confined;       /* under a seccomp filter, where any system call may be fatal */
    _Atomic bool executing;      /* see timer_before_exec */
    _Atomic uint32_t unanswered; /* signals sent by thread_signal.h since it last took one */
    _Atomic uint32_t freeze;     /* see freeze.c */
    _Atomic uint32_t next_free;
    _Atomic uint32_t fast_signals; /* only its own handler counts them */
    struct off_tick off_tick;
    int64_t began_ns;   /* only it uses this */
    char *signal_stack; /* null if the place needs memory */
    struct thread_start start;
    _Atomic uint64_t frozen_registers[REGISTER_COUNT];
};

/* The pointers are set before the first timer is made, and change only in a forked child. */
struct registry {
    struct channel *_Atomic channel;
    struct thread *threads;
    /* Unwind rules from a supervised parent, and the loader's generation for which they hold. */
    struct {
        struct rule_cache *rules;
        uint32_t generation;
    } inherited;
    const struct agent_module *agent;
    /* The gatherer is in another process, so threads see to their own timers and to its errands. */
    bool supervised;
    _Atomic bool filtered;    /* a seccomp filter came with the process; see stack_reader.c */
    _Atomic int any_confined; /* counts threads' own filters, which foreign threads may inherit */
    _Atomic int signal;
    /* A shared channel is not inherited. This points into a page that fork wipes, so that a child
     * which no handler of ours saw being made knows that it has none. Null for a private channel.
     */
    _Atomic bool *_Atomic has_shared_channel;
    _Atomic uint64_t free_list; /* a count of changes << 32 | the first free number + 1 */
    /* From a pthread_t to its thread pointer and, if those differ, to the end of its stack. */
    _Atomic uint64_t pointer_above_handle;
    _Atomic uint64_t top_above_handle;
    pid_t pid;
    uint64_t main_stack_low;
    uint64_t main_stack_high;
    void (*guard_signal_overflow)(void);
    bool signal_lost;        /* the host needs it for itself */
    _Atomic bool root_shown; /* the gatherer has seen the frames above a thread's function */
    struct lock adopting;    /* so that no foreign thread gets two slots */
    struct tracer_list tracers;
    struct {
        _Atomic uint64_t phase; /* of the next one's first expiry */
        _Atomic bool stopped;
    } timers;
    struct {
        _Atomic bool allowed;
        _Atomic uint32_t asking; /* freezers whose signal may be on its way */
    } freezes;
    struct {
        _Atomic uint32_t count;
        _Atomic int64_t changed_ns;
    } heartbeat;                         /* the gatherer's, as last seen */
    _Atomic int64_t loads_paid_until_ns; /* see loading.c */
};

/* Null if there is no channel to write to. Every way in from a wrapper asks this first. */
static inline struct channel *registry_channel(const struct registry *registry)
{
    const _Atomic bool *const present =
        atomic_load_explicit(&registry->has_shared_channel, memory_order_relaxed);
    return !present || atomic_load_explicit(present, memory_order_relaxed) ? registry->channel
                                                                           : NULL;
}

/* The rest is safe in a signal handler. */

/* For a child that will get no channel of its own. The fork may have been made by a signal handler
 * that returns into our code, so this maps blank memory where the parent's channel was. */
void registry_cover_channel(const struct registry *registry);

/* A thread in the state THREAD_STARTING, or null if there is no room. */
struct thread *thread_claim(struct registry *registry);
void thread_release(struct thread *thread);
/* Tells the gatherer too. */
void thread_set_state(struct thread *thread, enum thread_state state);
/* For the main thread, whose bounds any thread can tell. */
void thread_set_main_stack(struct thread *thread);

static inline enum thread_state thread_state(const struct registry *registry,
                                             const struct thread *thread)
{
    return slot_state(&registry->channel->threads[thread - registry->threads]);
}

static inline bool thread_may_be_confined(const struct thread *thread)
{
    return atomic_load_explicit(&thread->confined, memory_order_relaxed) ||
           (atomic_load_explicit(&thread->slot->foreign, memory_order_relaxed) &&
            atomic_load_explicit(&thread->registry->any_confined, memory_order_relaxed));
}

/* Only the state of a thread that is THREAD_FREE may be read. */
#define FOR_EACH_THREAD(registry, each)                                                            \
    for (struct thread *each = (registry)->threads,                                                \
                       *last_ = each + channel_used((registry)->channel);                          \
         each < last_; each++)

static inline struct thread *thread_find(const struct registry *registry, pid_t tid)
{
    FOR_EACH_THREAD (registry, thread)
        if (thread_state(registry, thread) == THREAD_LIVE && thread->slot->tid == tid)
            return thread;
    return NULL;
}
