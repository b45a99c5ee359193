/* The memory through which one process hands its samples to the gatherer: its thread registry, its
 * rings, and the unwind rules that the gatherer teaches it.
 *
 * It holds no pointers, so the gatherer may be in another process, and what a killed process wrote
 * is still there to read. The process trusts what the gatherer writes here. The gatherer trusts
 * nothing, not even its own writes: it copies, then checks (reader.h). For that reason flags are
 * integers, since a bool with any other value than 0 or 1 is undefined.
 *
 * Unless a comment says otherwise, a field stands alone and orders nothing else. Zeroed, a channel
 * is empty, and only the pages that are touched cost memory. */
#pragma once

#include "collector/base/lock.h"
#include "collector/channel/errand.h"
#include "collector/channel/export_call.h"
#include "collector/channel/label_sets.h"
#include "collector/channel/live_table.h"
#include "collector/channel/record.h"
#include "collector/channel/ring.h"
#include "collector/channel/rule_cache.h"
#include "collector/channel/thread_context.h"
#include "collector/channel/thread_slot.h"
#include "collector/channel/tracing.h"

enum {
    THREADS_MAX = BY_WORD_SIZE(8192, 1024), /* each takes two of the process's limited mappings */
    THREAD_RINGS = BY_WORD_SIZE(512, 24),   /* threads in later slots use the shared rings */
    THREAD_RING_BYTES = 16 << 10,
    SHARED_RINGS = BY_WORD_SIZE(6, 2),
    SHARED_RING_BYTES = BY_WORD_SIZE(4 << 20, 512 << 10),
    NOTICE_RING_BYTES = BY_WORD_SIZE(4 << 20, 128 << 10),
    ERRANDS_MAX = 64,
    SIGNAL_EVENTS_MAX = 1024,
};

/* What a host's thread can ask of the gatherer. Every call also empties the rings. */
enum call {
    CALL_DRAIN = 1 << 0,
    CALL_SCAN = 1 << 1,       /* a library has been loaded */
    CALL_OPEN_FILES = 1 << 2, /* the process is about to lose sight of its files */
    CALL_GOODBYE = 1 << 3,    /* it is about to exit, or to execute another program */
    /* It, or a child of it, is about to execute a program that cannot load the library. */
    CALL_FOREIGN_PROGRAM = 1 << 4,
    CALL_PAUSE_EVENTS = 1 << 5, /* no perf event may send it the signal for now */
    CALL_FIRST_UNUSED = 1 << 6,
};

/* A total that any thread adds to, and the gatherer takes. */
struct shared_weight {
    _Atomic int64_t count;
    _Atomic int64_t amount;
};

static inline void shared_weight_add(struct shared_weight *total, struct weight weight)
{
    total->count += weight.count;
    total->amount += weight.amount;
}

/* For the records that do not fit a thread's own ring. Whoever holds the lock is the producer. */
struct shared_ring {
    _Alignas(64) struct lock lock;
    struct ring_positions positions;
};

/* Every timer holds one of the user's queued signals (RLIMIT_SIGPENDING), so there is a budget. A
 * little disorder among these costs at most a timer too many or too few for a moment. */
struct channel_timers {
    _Atomic int64_t period_ns; /* that the gatherer wants; 0 for no samples */
    _Atomic uint64_t limit;    /* RLIMIT_SIGPENDING, when `allowed` was worked out */
    _Atomic int32_t allowed;
    _Atomic int32_t count;
};

/* gVisor reports a limit of 0 and has none. Linux, given 0, refuses every timer by itself. */
static inline uint64_t timer_limit(uint64_t reported)
{
    return reported == 0 ? UINT64_MAX : reported;
}

enum event_use {
    EVENT_FAST,     /* its samples are for the requests above the kernel's tick */
    EVENT_OFF_TICK, /* they take the place of some of the timer's */
    EVENT_USE_COUNT,
};

/* A perf event of the gatherer's that sends the sampling signal. Its place is its descriptor's
 * number, modulo SIGNAL_EVENTS_MAX. */
struct signal_event {
    /* Stored with release after the next three. It stays set, so that a signal which arrives after
     * its event was closed is still known for ours, unless the host has a use for such signals. */
    _Atomic uint32_t used;
    _Atomic uint32_t use;  /* enum event_use */
    _Atomic uint32_t slot; /* or NO_SLOT, for an event whose thread is only to run the errands */
    _Atomic int64_t period_ns;
    _Atomic uint32_t taken; /* signals handled since the gatherer last looked */
    _Atomic uint32_t lost;  /* those of them that found no room */
};

/* Bits for what a process has, and libpprofd-heap.so has been unable to follow. */
enum unfollowed { UNFOLLOWED_ALLOCATOR = 1, UNFOLLOWED_PYTHON = 2 };

struct channel_heap {
    _Atomic uint64_t wrappers;       /* an address in libpprofd-heap.so, or 0 */
    _Atomic uint32_t reported;       /* the program has called pprofd_heap_allocated */
    _Atomic uint32_t malloc_wrapped; /* as found at the last start */
    _Atomic uint32_t wants_room;     /* the live table is full, and its thread may not grow it */
    /* Blocks of earlier epochs are from before the last start or fork, and those before
     * `own_epoch` were inherited. */
    _Atomic uint32_t epoch;
    _Atomic uint32_t own_epoch;
    _Atomic int32_t queued;          /* records in the rings */
    _Atomic int64_t untracked_bytes; /* allocated when the live table had no room */
    /* The rest is for a gatherer in another process. */
    _Atomic uint32_t mirrored;  /* how many of the mirror's entries may be in use */
    _Atomic uint32_t changes;   /* grows after each to the mirror */
    _Atomic int64_t live_bytes; /* not counting what was inherited */
    /* From the gatherer: above this, it wants a call before any block is freed. 0 for never. */
    _Atomic int64_t peak_bytes;
    /* enum unfollowed, for any gatherer. It is last since the fuzz seeds know the others' places.
     */
    _Atomic uint32_t unfollowed;
};

/* pprofd_backtrace: a stack for the gatherer to walk. Owned and published as a tracer_call is, with
 * the sides swapped. */
struct backtrace_call {
    _Atomic uint32_t asked;
    _Atomic uint32_t answered;
    uint32_t generation;
    uint32_t count;
    uint32_t end;
    uint64_t addresses[STACK_FRAMES_MAX];
    struct unfinished stack;
    uint8_t bytes[STACK_COPY_BYTES_MAX];
};

struct channel {
    /* From the process. */
    _Atomic int32_t signal;
    _Atomic uint32_t signal_lost; /* the host turned out to need it */
    _Atomic uint32_t generation;  /* the loader's; see address_space.h */
    /* Samples of earlier generations may have waited while libraries came and went unseen. */
    _Atomic uint32_t trusted_generation;
    _Atomic uint32_t used;            /* slots that have ever been claimed */
    _Atomic uint32_t thread_changes;  /* goes up after a slot becomes live, or stops being so */
    _Atomic uint32_t traced_runtimes; /* a bit for each of `runtimes` with a load; with release */
    _Atomic uint32_t errands_posted;  /* set by the gatherer, with release, after `errands` */
    _Atomic uint32_t heartbeat;       /* the gatherer adds one each time that it comes by */
    _Atomic uint32_t label_overflows;
    struct channel_timers timers;

    /* Set with release after a record is written, and exchanged before the rings are read, so
     * that no record waits behind a clear flag. */
    _Alignas(64) _Atomic uint32_t pending;
    /* The gatherer may hold records that are no longer in a ring. It sets this before it clears
     * `pending`, and the process reads them in the other order; all sequentially consistent. */
    _Atomic uint32_t gathering;

    /* For a gatherer in another process. A caller sets its bits, then takes a ticket from `asked`.
     * The gatherer reads them in the opposite order, and publishes the ticket in `answered`. */
    _Atomic uint32_t calls;
    _Atomic uint32_t asked;
    _Atomic uint32_t answered;
    /* A signal that no timer sent would outlive exec, and kill the new program. So the process
     * sets `refuses_signals` and then waits for `signalling` to clear, while the gatherer sets
     * `signalling` and then looks at `refuses_signals`; all sequentially consistent. */
    _Atomic uint32_t refuses_signals;
    _Atomic uint32_t signalling;
    _Atomic uint32_t events_open;       /* from the gatherer: a perf event may send the signal */
    _Atomic uint32_t errand_event_open; /* the same, for an event that only has errands run */
    _Atomic uint32_t wants_goodbye;     /* from the gatherer, which must read the process's clock */
    _Atomic uint32_t overflow_guarded;  /* ERRAND_GUARD_OVERFLOW has been run */
    _Atomic uint32_t stopped;           /* by pprofd_stop, or for a seccomp filter */
    _Atomic pid_t helper_tid;           /* the thread that answers `tracer_call`, or 0 */
    _Atomic uint32_t has_had_event;     /* from the gatherer, before it starts one */
    _Atomic uint32_t handles_sigio;     /* the host does; known once `overflow_guarded` */
    _Atomic uint32_t handles_signal;    /* or has set any other action for the sampling signal */
    _Atomic uint32_t exports_posted;    /* set after any of `export_calls` has changed */

    _Atomic uint64_t entry;           /* the address at which the program began */
    _Atomic uint32_t linked_runtimes; /* a bit for each of `runtimes`, set after its `linked` */
    _Atomic uint32_t wraps_locks;
    _Atomic uint16_t is_glibc;
    /* From the gatherer: `rules` has an offer. This spares other forks the fault of looking. */
    _Atomic uint16_t offers_rules;
    _Atomic uint64_t pointer_above_handle; /* from a pthread_t to its thread pointer */
    _Atomic uint64_t thread_context;       /* from the gatherer: a union tls_place */
    struct channel_heap heap;
    /* By kind: what found no room in the rings, and what happened where no stack could be taken. */
    struct shared_weight lost[PROFILE_KIND_COUNT];
    struct shared_weight unsampled[PROFILE_KIND_COUNT];
    struct ring_positions notices; /* of struct code_notice */
    struct shared_ring shared[SHARED_RINGS];
    struct channel_tracer tracers[HOST_TRACERS_MAX];
    _Atomic uint64_t errands[ERRANDS_MAX]; /* each is a union errand, or 0 */
    struct thread_slot threads[THREADS_MAX];

    struct signal_event signal_events[SIGNAL_EVENTS_MAX];
    struct tracer_call tracer_call;
    struct backtrace_call backtrace_call;
    struct export_call export_calls[EXPORTS_MAX];
    struct channel_runtime runtimes[BUILT_INS_MAX];
    struct note_slot notes[FRAME_NOTES];
    /* The sets that its threads have carried, as in struct label_sets. */
    _Atomic uint32_t label_offsets[LABEL_SETS_MAX];
    char label_text[LABEL_TEXT_BYTES];
    struct rule_cache rules;
    uint64_t notice_words[NOTICE_RING_BYTES / sizeof(uint64_t)];
    uint64_t thread_words[THREAD_RINGS][THREAD_RING_BYTES / sizeof(uint64_t)];
    uint64_t shared_words[SHARED_RINGS][SHARED_RING_BYTES / sizeof(uint64_t)];
};

/* A slot of the process's live table. `state` is stored last, with release. */
struct mirrored_block {
    _Atomic uint64_t state; /* as in struct live_slot */
    _Atomic int64_t bytes;
    _Atomic uint32_t count;
    _Atomic uint32_t epoch;
};

/* What a process shares with a gatherer in another, which cannot reach its live table. */
struct shared_channel {
    struct channel channel;
    struct mirrored_block blocks[LIVE_SLOTS_MAX];
    uint8_t export_pieces[EXPORTS_MAX][EXPORT_PIECE_BYTES];
};

/* Has signal handlers trace a runtime. The process's own finding is its load number 0. */
static inline void channel_publish_runtime(struct channel *channel, size_t runtime,
                                           const struct runtime_load *load, uint32_t number)
{
    channel->runtimes[runtime].loads[number % RUNTIME_LOADS_MAX] = *load;
    atomic_store_explicit(&channel->runtimes[runtime].load, number % RUNTIME_LOADS_MAX,
                          memory_order_release);
    channel->traced_runtimes |= 1U << runtime;
}

static inline uint32_t channel_used(const struct channel *channel)
{
    const uint32_t used = atomic_load_explicit(&channel->used, memory_order_acquire);
    return MINIMUM(used, (uint32_t)THREADS_MAX);
}

static inline struct ring channel_thread_ring(struct channel *channel, uint32_t slot)
{
    const bool has_words = slot < THREAD_RINGS;
    return (struct ring){&channel->threads[slot].ring, channel->thread_words[has_words ? slot : 0],
                         has_words ? COUNT_OF(channel->thread_words[0]) : 0};
}

static inline struct ring channel_shared_ring(struct channel *channel, size_t index)
{
    return (struct ring){&channel->shared[index].positions, channel->shared_words[index],
                         COUNT_OF(channel->shared_words[0])};
}

static inline struct ring channel_notice_ring(struct channel *channel)
{
    return (struct ring){&channel->notices, channel->notice_words, COUNT_OF(channel->notice_words)};
}
