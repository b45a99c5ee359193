/* A process that the gatherer follows: its threads, clocks, mappings, files and memory. The sources
 * of samples work on this alone. What differs between the gatherer's own process (local.h), a
 * supervised one and an attached one (remote/) is behind `operations`. */
#pragma once

#include "collector/channel/reader.h"
#include "collector/channel/signal_value.h"
#include "collector/gather/cpu_balance.h"
#include "collector/gather/fork_pace.h"
#include "collector/gather/gatherer.h"
#include "collector/gather/heap.h"
#include "collector/gather/kernel_stacks.h"
#include "collector/gather/signallers.h"
#include "collector/gather/spans.h"
#include "collector/gather/thread_table.h"
#include "collector/gather/tick_counts.h"
#include "collector/gather/title.h"
#include "collector/gather/wall.h"
#include "collector/runtime/frame_text.h"
#include "collector/runtime/runtimes.h"
#include "collector/unwind/unwinder.h"

enum { NO_REQUEST = -1, OWN_THREADS_MAX = 2, ROOT_FRAMES_MAX = 2 };

struct target_operations {
    uint32_t threads_max;
    int64_t wall_round_ns; /* what a round of the wall profile may cost, on average */

    /* Negative once the thread has gone. While it stands still, so does the thread. */
    int64_t (*thread_cpu_ns)(struct target *target, pid_t tid);
    /* The process's, without the profiler's own threads. False once it has gone. */
    bool (*read_times)(struct target *target, struct cpu_times *times);
    /* Brings the address space up to date. */
    void (*refresh_code)(struct target *target);

    /* What takes its CPU samples. The first hands the sink those that are waiting. The second
     * follows the demand, and returns when it must be called next, or NO_DEADLINE; `routine` is
     * set a few times a second while the process is busy, and about once a second otherwise. */
    void (*drain)(struct target *target);
    int64_t (*tick)(struct target *target, bool routine);
    void (*flush)(struct target *target, const struct flush *flush);
    /* May be null. Gives a wall account the running time that no sample could have covered. */
    void (*weigh_unsampled)(struct target *target, struct target_thread *thread);

    /* For stack_request.h alone. The first returns a number for the request, or NO_REQUEST. */
    int (*request_stack)(struct target *target, struct target_thread *thread, enum urgency urgency);
    void (*end_request)(struct target *target, uint16_t slot, int request, bool withdrawn);

    /* The rest is for a target with a channel. */
    bool retimes_itself; /* its threads follow the wanted period without an errand */
    void (*run_errand)(struct target *target, union errand errand);
    /* May be null. Cuts a CPU sample down to the time that is to be believed. */
    void (*allow_cpu)(struct target *target, struct sample *sample);
    /* May be null. Is told of each CPU sample that the handler could not finish. */
    void (*notice_cold)(struct target *target, const struct sample *sample);
    /* One of the program's own tracers, or null. */
    const struct pprofd_tracer *(*tracer)(struct target *target, size_t number);
    /* The sampled blocks that are live, by their slots in the live table. */
    uint32_t (*block_limit)(struct target *target);
    bool (*read_block)(struct target *target, uint32_t slot, struct live_block *block);
    /* While this stands still, so do they. */
    uint32_t (*block_changes)(struct target *target);
    /* Whether the process that it was forked from is still being profiled. */
    bool (*parent_lives)(struct target *target);
};

/* How much of one of the channel's shared rings is needed. */
struct ring_use {
    size_t resident_bytes;
    size_t peak_bytes; /* between two drains, since the last review */
    int64_t review_ns; /* when the next is due */
};

/* Zero it, set the first five members and those of `unwinder.space` that say where the process is,
 * and call target_open. */
struct target {
    const struct target_operations *operations;
    struct gatherer *gatherer;
    struct channel *channel; /* or null */
    pid_t pid;
    pid_t inner_pid; /* its id in its own pid namespace */

    bool has_inner_ids; /* that namespace is not the gatherer's */
    TAILQ_ENTRY(target) link;
    int64_t opened_ns;
    int64_t due_ns; /* of the next visit */
    int64_t routine_ns;
    int64_t interval_ns;
    size_t records;                  /* since the last routine */
    size_t pressing_records;         /* those of them that were cold, or had a runtime's frames */
    uint32_t routine_thread_changes; /* `thread_changes` at the last routine */
    int64_t drained_ns;
    struct ring_use ring_uses[SHARED_RINGS];
    size_t first_ring; /* for the next drain */
    bool flooded;      /* the last drain found much, or did not finish */
    bool is_behind;
    bool is_garbled; /* its channel has held what no honest process writes */

    struct thread_table threads;
    uint32_t thread_changes; /* the channel's, when the table last matched its slots */
    int alive;               /* its threads at the last census, or a negative errno */
    uint32_t unsampled_threads;
    _Atomic pid_t own_threads[OWN_THREADS_MAX]; /* the profiler's; 0 where there is none */
    uint64_t main_root;                         /* the main thread's first stack pointer, or 0 */
    /* The C library's frames at the root of every thread but the main one, once they are known. */
    frame_t root_frames[ROOT_FRAMES_MAX];

    struct cpu_balance balance;
    struct {
        int64_t period_ns;
        bool was_off; /* at the last tick */
        int64_t budgeted_ns;
        uint32_t wanting; /* busy threads that found no timer at the last sweep */
    } timers;
    struct tick_counts ticks;
    struct signallers signallers;
    struct kernel_stacks kernel_stacks;
    struct title title;
    struct fork_pace forks; /* of the children that it has made */
    struct spans spans;
    struct wall wall;
    bool has_other_word_size; /* than ours, so its stacks and system calls cannot be read */
    int hidden_error;         /* why /proc last would not show a sleeping thread */
    struct buffer dump;       /* while a thread dump is being taken */
    struct heap heap;
    int64_t resident_bytes;  /* at the last routine, while there is a history */
    uint64_t undescribed;    /* frames that their tracer could not name */
    const char *late_tracer; /* the name of one that steering_trace_late has run, or null */
    int64_t hurry_until_ns;
    int64_t claimed_ns; /* when its tracers were last asked where their code is */
    uint32_t loading_generation;
    struct runtimes runtimes;
    struct descriptions descriptions;
    struct unwinder unwinder;
};

#define FOR_EACH_TARGET(each, list)                                                                \
    for (struct target *each = TAILQ_FIRST(list); each; each = TAILQ_NEXT(each, link))

/* Enters it among the gatherer's targets. `generation` is the loader's, or null. Its first routine
 * is after `delay_ns`. After target_stop, it can be opened again. */
int target_open(struct target *target, const _Atomic uint32_t *generation, int64_t delay_ns);
/* Takes it out, and forgets its threads and its code. Its runtimes' names and its heap's sites are
 * kept until target_free. */
void target_stop(struct target *target);
void target_free(struct target *target);
/* For the gatherer's own process, in a forked child: forgets the parent's threads, whose timers and
 * descriptors are already gone. */
void target_after_fork(struct target *target);

/* Adds to the gatherer's `kinds_seen`, as every visit does. */
void target_notice_kinds(struct target *target);
/* Does what is due, and sets `due_ns`. */
void target_visit(struct target *target);
/* Hands the sink all that it has for those kinds, but for thread dumps, which take all targets at
 * once. */
void target_flush(struct target *target, const struct flush *flush);

static inline struct task target_task(const struct target *target, pid_t tid)
{
    const struct address_space *const space = &target->unwinder.space;
    return (struct task){space->proc, space->is_own ? TASK_OWN_PROCESS : target->pid, tid};
}

/* Null if it has none. */
static inline struct thread_slot *target_slot(const struct target *target,
                                              const struct target_thread *thread)
{
    return thread->slot == NO_SLOT ? NULL : &target->channel->threads[thread->slot];
}

/* Inside a host that is under a seccomp filter, merely trying to open a perf event may be fatal. */
static inline bool target_may_open_events(const struct target *target)
{
    return !target->unwinder.space.is_own || !proc_may_be_filtered(target->gatherer->proc);
}

/* Reads one of its files in /proc, such as "status", into the gatherer's text. Null on failure. */
const char *target_read_file(struct target *target, const char *name);
/* From its slot, or as far as they can be told without one. */
void target_read_thread(const struct target *target, const struct target_thread *thread,
                        struct thread_details *details);
/* The thread has ended; see wall_thread_ended. */
void target_remove_thread(struct target *target, struct target_thread *thread, int64_t time_ns);

/* Hands the sink a weight that has a marker for a stack, unless it is nothing. */
void target_add_marker(struct target *target, enum profile_kind kind, enum marker marker,
                       struct weight weight);
#define target_note(target, ...)                                                                   \
    sink_note_about(&(target)->gatherer->sink, (target)->pid, __VA_ARGS__)
