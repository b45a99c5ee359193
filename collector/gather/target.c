/* A target's life, and the order in which the sources get their turns with it. */
#include "collector/gather/target.h"

#include "collector/gather/census.h"
#include "collector/gather/drain.h"
#include "collector/gather/workspace.h"

#include <errno.h>
#include <string.h>

enum {
    BUSY_INTERVAL_NS = 200 * MILLISECOND_NS,
    IDLE_INTERVAL_NS = 700 * MILLISECOND_NS,
    STEADY_INTERVAL_NS = 500 * MILLISECOND_NS,
    STEADY_RECORD_NS = 4 * MILLISECOND_NS, /* between its records, at least */
    STEADY_PRESSING_DIVISOR = 8,
    /* Signal handlers never wake the gatherer, so it comes back sooner the more it finds. */
    FLOOD_INTERVAL_NS = 20 * MILLISECOND_NS,
    /* And while a runtime's code or frames are short-lived. */
    HURRY_INTERVAL_NS = 10 * MILLISECOND_NS,
    HURRY_FOR_NS = SECOND_NS,
    TITLE_AGE_NS = 2 * SECOND_NS,
};

#define STEADY_AGE_NS (3 * SECOND_NS)

static void meet_generated(void *context, int64_t time_ns)
{
    struct target *const target = context;
    runtimes_meet_code(&target->runtimes, time_ns);
    if (target->unwinder.space.claims_are_stale)
        steering_refresh_claims(target);
}

static int learn_from_runtime(void *context, const struct placement *placement, uint64_t address,
                              rule_receiver *receive, void *receiver)
{
    return runtimes_learn(&((struct target *)context)->runtimes, placement, address, receive,
                          receiver);
}

static int amend_walk(void *context, const struct raw_stack *stack, struct walk *walk, int end)
{
    return runtimes_amend(&((struct target *)context)->runtimes, stack, walk, end);
}

int target_open(struct target *target, const _Atomic uint32_t *generation, int64_t delay_ns)
{
    struct gatherer *const gatherer = target->gatherer;
    struct unwinder *const unwinder = &target->unwinder;
    unwinder->space.modules = gatherer->modules;
    unwinder->space.proc = gatherer->proc;
    unwinder->reader = gatherer->reader;
    unwinder->generation = generation;
    unwinder->counters = &gatherer->counters;
    unwinder->meet_generated = meet_generated;
    unwinder->learn_from_runtime = learn_from_runtime;
    unwinder->amend = amend_walk;
    unwinder->context = target;
    target->runtimes.process = (struct runtime_process){
        unwinder, &unwinder->space, target->channel, target->pid, .inner_pid = target->inner_pid};
    target->runtimes.searches = &gatherer->workspace->searches;
    if (runtimes_open(&target->runtimes) < 0 ||
        thread_table_open(&target->threads, target->operations->threads_max) < 0)
        return -ENOMEM;
    target->thread_changes = target->channel ? target->channel->thread_changes - 1 : 0;
    target->opened_ns = target->drained_ns = monotonic_ns();
    target->interval_ns = delay_ns > 0 ? delay_ns : BUSY_INTERVAL_NS;
    target->routine_ns = target->drained_ns + delay_ns;
    target->due_ns = 0;
    TAILQ_INSERT_TAIL(&gatherer->targets, target, link);
    return 0;
}

static void forget_sampling(struct target *target)
{
    target->unsampled_threads = 0;
    target->alive = 1;
    target->timers = (__typeof__(target->timers)){0};
    target->ticks = (struct tick_counts){0};
    target->wall = (struct wall){0};
    target->records = target->pressing_records = 0;
}

void target_stop(struct target *target)
{
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        account_free(target, &thread->account);
    thread_table_free(&target->threads);
    signallers_free(target);
    kernel_stacks_free(target, HOLDS_EVENTS);
    forget_sampling(target);
    runtimes_pause(&target->runtimes);
    descriptions_free(&target->descriptions);
    address_space_free(&target->unwinder.space);
    memset(target->root_frames, 0, sizeof target->root_frames);
    TAILQ_REMOVE(&target->gatherer->targets, target, link);
}

void target_free(struct target *target)
{
    runtimes_free(&target->runtimes);
    heap_free(&target->heap);
}

void target_after_fork(struct target *target)
{
    thread_table_clear(&target->threads);
    stack_pool_free(&target->gatherer->stacks);
    signallers_forget(target);
    kernel_stacks_free(target, HOLDS_NOTHING);
    target->title.read_ns = 0;
    target->forks = (struct fork_pace){0};
    forget_sampling(target);
    heap_change_store(target);
    heap_report_afresh(&target->heap);
    target->balance = (struct cpu_balance){0};
    target->runtimes.process.pid = target->runtimes.process.inner_pid = target->pid;
    target->thread_changes = target->channel->thread_changes - 1;
    target->interval_ns = BUSY_INTERVAL_NS;
    target->opened_ns = monotonic_ns();
    target->routine_ns = target->opened_ns + BUSY_INTERVAL_NS;
}

/* See struct channel. */
static void set_gathering(struct target *target, bool gathering)
{
    if (!target->channel)
        return;
    target->channel->gathering = gathering;
    target->channel->heartbeat++;
}

/* What the process could only count, having no room or no slot for a stack. */
static void add_stackless(struct target *target)
{
    static const enum profile_kind kinds[] = {PROFILE_THREADCREATE, PROFILE_HEAP, PROFILE_MUTEX,
                                              PROFILE_BLOCK};
    struct channel *const channel = target->channel;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        target_add_marker(target, kinds[i], MARKER_LOST,
                          channel_take_weight(&channel->lost[kinds[i]]));
        target_add_marker(target, kinds[i], MARKER_UNSAMPLED,
                          channel_take_weight(&channel->unsampled[kinds[i]]));
    }
    if (channel->label_overflows > 0)
        target->gatherer->counters.values[COUNTER_LABEL_OVERFLOWS] +=
            atomic_exchange(&channel->label_overflows, 0);
}

void target_notice_kinds(struct target *target)
{
    if (target->channel && target->channel->wraps_locks)
        target->gatherer->kinds_seen |= 1U << PROFILE_MUTEX | 1U << PROFILE_BLOCK;
    if (heap_is_on(target))
        target->gatherer->kinds_seen |= 1U << PROFILE_HEAP;
}

static void tend_reports(struct target *target, bool routine)
{
    struct channel *const channel = target->channel;
    target_notice_kinds(target);
    if (channel->heap.wants_room && atomic_exchange(&channel->heap.wants_room, false))
        target->operations->run_errand(target, (union errand){{.kind = ERRAND_GROW_HEAP}});
    if (routine)
        add_stackless(target);
}

/* A process that is ending shows none, and keeps what it last had. */
static void read_resident(struct target *target)
{
    const struct address_space *const space = &target->unwinder.space;
    struct buffer *const text = &target->gatherer->text;
    const char *const second_field = proc_read(space->proc, text, "%s/statm", space->directory) == 0
                                         ? strchr(text->data, ' ')
                                         : NULL;
    const int64_t pages = second_field ? strtoll(second_field, NULL, 10) : 0;
    if (pages > 0)
        target->resident_bytes = pages * getpagesize();
}

/* With a busy thread or two, waking costs the gatherer more than the samples do. They can wait if
 * few are pressing, and none would be lost with the process or is awaited by a follower. */
static bool is_steady(const struct target *target, int64_t now_ns)
{
    const struct gatherer *const gatherer = target->gatherer;
    return target->channel && now_ns - target->opened_ns > STEADY_AGE_NS &&
           target->records <= (size_t)(target->interval_ns / STEADY_RECORD_NS) &&
           target->pressing_records <= target->records / STEADY_PRESSING_DIVISOR &&
           target->thread_changes == target->routine_thread_changes &&
           target->channel->traced_runtimes == 0 &&
           target->unwinder.space.rules.cache->generated_count == 0 &&
           !gatherer->sink_outlives_targets && gatherer->demand.history != HISTORY_FOLLOWED;
}

/* A new process is visited sooner, since its rule cache is cold and it may not last. */
static void schedule_routine(struct target *target, int64_t now_ns)
{
    const int64_t longest_ns = target->records == 0        ? IDLE_INTERVAL_NS
                               : is_steady(target, now_ns) ? STEADY_INTERVAL_NS
                                                           : BUSY_INTERVAL_NS;
    target->interval_ns = MINIMUM(target->interval_ns * 2, longest_ns);
    target->routine_ns = now_ns + target->interval_ns;
    /* Processes that are visited together cost one wake-up. */
    if (target->interval_ns >= BUSY_INTERVAL_NS && !target->unwinder.space.is_own)
        target->routine_ns -=
            target->routine_ns %
            (target->interval_ns == STEADY_INTERVAL_NS ? STEADY_INTERVAL_NS : BUSY_INTERVAL_NS / 2);
    target->records = target->pressing_records = 0;
    target->routine_thread_changes = target->thread_changes;
}

static int64_t tend_runtimes(struct target *target, uint64_t undescribed_before, int64_t now_ns)
{
    const struct address_space *const space = &target->unwinder.space;
    const uint32_t generation = unwinder_generation(&target->unwinder);
    /* A library that is being loaded is scanned just after this, and may be an interpreter. */
    const bool loading = target->channel && space->scanned_ns != 0 &&
                         space->generation != generation &&
                         target->loading_generation != generation;
    target->loading_generation = generation;
    spans_find_context(target);
    /* Handlers would walk newly claimed code by frame pointer, and no stack be left to us. */
    if (target->claimed_ns < now_ns - BUSY_INTERVAL_NS && space->scanned_ns != 0 &&
        space->rules.cache->generated_count > 0)
        steering_refresh_claims(target);
    if (target->undescribed > undescribed_before)
        target->hurry_until_ns = now_ns + HURRY_FOR_NS;
    return runtimes_tick(&target->runtimes) || loading || now_ns < target->hurry_until_ns
               ? now_ns + HURRY_INTERVAL_NS
               : NO_DEADLINE;
}

/* A process sets its title while it runs, and mostly as it starts. */
static bool wants_title(const struct target *target, bool routine, int64_t now_ns)
{
    return (target->channel && target->channel->pending) ||
           (routine && (target->records > 0 || now_ns - target->opened_ns < TITLE_AGE_NS));
}

void target_visit(struct target *target)
{
    const int64_t now_ns = target->gatherer->now_ns = monotonic_ns();
    const bool routine = now_ns >= target->routine_ns;
    const uint64_t undescribed = target->undescribed;
    set_gathering(target, true);
    if (wants_title(target, routine, now_ns))
        title_refresh(target);
    target->operations->drain(target);
    const bool flooded = target->flooded;
    if (routine) {
        census_take(target);
        schedule_routine(target, now_ns);
    }
    if (target->channel)
        tend_reports(target, routine);
    if (routine && target->gatherer->demand.history != HISTORY_OFF) {
        read_resident(target);
        heap_tick(target);
    }
    const int64_t times_ns[] = {
        target->operations->tick(target, routine),
        wall_tick(target, routine),
        tend_runtimes(target, undescribed, now_ns),
        flooded ? now_ns + FLOOD_INTERVAL_NS : NO_DEADLINE,
    };
    target->due_ns = target->routine_ns;
    for (size_t i = 0; i < COUNT_OF(times_ns); i++)
        target->due_ns = MINIMUM(target->due_ns, times_ns[i]);
    set_gathering(target, false);
}

struct commenter {
    struct target *target;
    const struct flush *flush;
};

static void note_on_all(void *context, const char *comment)
{
    const struct commenter *const commenter = context;
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        if (flush_wants(commenter->flush, kind))
            target_note(commenter->target, kind, "%s", comment);
}

static void explain_gaps(struct target *target, const struct flush *flush)
{
    runtimes_explain(&target->runtimes, note_on_all, &(struct commenter){target, flush});
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++) {
        if (flush_wants(flush, kind) && target->is_garbled)
            target_note(target, kind,
                        "process %d has written over its samples, so some may be missing",
                        target->pid);
        if (flush_wants(flush, kind) && target->is_behind)
            target_note(target, kind,
                        "process %d has more samples than could be read in time; the rest are "
                        "missing",
                        target->pid);
        if ((kind == PROFILE_WALL || kind == PROFILE_THREADS) &&
            target->threads.count == target->threads.capacity)
            target_note(target, kind, "only %u threads of process %d are shown",
                        target->threads.capacity, target->pid);
    }
}

void target_flush(struct target *target, const struct flush *flush)
{
    target->gatherer->now_ns = flush->time_ns;
    if (flush->round == 0 && target->wall.is_for_history)
        target->wall.ending_ns = flush->time_ns;
    set_gathering(target, true);
    if (flush->round != 0 || wants_title(target, false, flush->time_ns))
        title_refresh(target);
    census_take(target);
    if (target->channel)
        drain_thoroughly(target);
    target->operations->flush(target, flush);
    if (flush_wants(flush, PROFILE_WALL))
        wall_flush(target, flush);
    if (target->channel) {
        heap_flush(target, flush);
        tend_reports(target, true);
    }
    runtimes_refresh(&target->runtimes);
    explain_gaps(target, flush);
    target->wall.ending_ns = 0;
    set_gathering(target, false);
}

const char *target_read_file(struct target *target, const char *name)
{
    struct buffer *const text = &target->gatherer->text;
    const int proc = target->gatherer->proc;
    const int error = target->unwinder.space.is_own
                          ? proc_read(proc, text, "self/%s", name)
                          : proc_read(proc, text, "%d/%s", target->pid, name);
    return error == 0 ? text->data : NULL;
}

void target_read_thread(const struct target *target, const struct target_thread *thread,
                        struct thread_details *details)
{
    const struct thread_slot *const slot = target_slot(target, thread);
    if (slot) {
        channel_read_thread(slot, details);
        return;
    }
    *details = (struct thread_details){.foreign = true};
    memcpy(details->name, thread->name, sizeof details->name);
}

void target_remove_thread(struct target *target, struct target_thread *thread, int64_t time_ns)
{
    wall_thread_ended(target, thread, time_ns);
    thread_table_remove(&target->threads, thread);
}

void target_add_marker(struct target *target, enum profile_kind kind, enum marker marker,
                       struct weight weight)
{
    const frame_t frame = frame_marker(marker);
    if (weight.count != 0 || weight.amount != 0)
        sink_add(&target->gatherer->sink, &(struct sample){.kind = kind,
                                                           .pid = target->pid,
                                                           .time_ns = target->gatherer->now_ns,
                                                           .values = {weight.count, weight.amount},
                                                           .frames = &frame,
                                                           .frame_count = 1});
}
