/* A process that has handed its channel to a gatherer in another. */
#include "collector/base/access.h"
#include "collector/gather/census.h"
#include "collector/gather/cpu_timers.h"
#include "collector/gather/drain.h"
#include "collector/gather/remote/remotes.h"

#include <errno.h>

enum {
    /* After it has said that it is about to execute a program, which may never join. */
    LEAVING_INTERVAL_NS = 5 * MILLISECOND_NS,
    LEAVING_FOR_NS = 50 * MILLISECOND_NS,
    YOUNG_CHILD_NS = 500 * MILLISECOND_NS, /* an older one has had time to learn for itself */
};

enum request { REQUEST_BY_TIMER, REQUEST_BY_SIGNAL };

/* The maps file that it sent belongs to one program, and is empty after that. */
static bool notice_exec(struct remote *remote)
{
    const int maps = remote->target.unwinder.space.maps;
    char byte;
    if (maps >= 0 && !remote->image.is_gone)
        remote->image.is_gone = access_read_file(maps, &byte, 1, 0) == 0;
    return remote->image.is_gone;
}

static void refresh_code(struct target *target)
{
    struct remote *const remote = remote_of(target);
    const struct address_space *const space = &target->unwinder.space;
    if (remote->image.is_gone || remote->life != REMOTE_LIVE ||
        (space->scanned_ns != 0 && space->generation == target->channel->generation))
        return;
    remote_locate(remote);
    unwinder_refresh(&target->unwinder);
}

static int64_t tick(struct target *target, bool routine)
{
    struct remote *const remote = remote_of(target);
    const int64_t now_ns = target->gatherer->now_ns;
    const bool leaving = now_ns < remote->image.leaving_ns + LEAVING_FOR_NS;
    target->own_threads[0] = target->channel->helper_tid;
    remote->image.entry = target->channel->entry;
    if ((routine || leaving) && notice_exec(remote))
        return now_ns;
    const int64_t next_ns = cpu_timers_tick(target, routine);
    if (routine)
        errand_event_renew(&remote->image.errand_event, target);
    return leaving ? MINIMUM(next_ns, now_ns + LEAVING_INTERVAL_NS) : next_ns;
}

static void flush_samples(struct target *target, const struct flush *flush)
{
    struct remote *const remote = remote_of(target);
    remote->image.entry = target->channel->entry;
    /* The threads' clocks now belong to the next program, which accounts for them. */
    if (remote->life != REMOTE_LIVE || !notice_exec(remote))
        cpu_timers_flush(target, flush);
    if (remote->image.errand_event.is_refused && flush_wants(flush, PROFILE_CPU))
        target_note(target, PROFILE_CPU,
                    "threads of process %d that pthread_create did not start are [unsampled] while "
                    "its others sleep: reaching them needs perf events, Linux 5.13 and `ulimit -i` "
                    "above 4096",
                    target->pid);
}

/* A thread that has yet to take the last signal, as in a stopped process, gets no more. */
static bool send_signal(struct target *target, const struct target_thread *thread)
{
    struct channel *const channel = target->channel;
    const int number = channel->signal;
    struct task_signals signals;
    channel->signalling = true;
    const bool sent =
        !channel->refuses_signals && !channel->signal_lost && !notice_exec(remote_of(target)) &&
        task_read_signals(target_task(target, thread->tid), &target->gatherer->text, &signals) ==
            0 &&
        task_signals_hold(signals.caught & ~signals.blocked & ~signals.pending, number) &&
        access_signal(target->pid, thread->tid, number,
                      signal_value(SIGNAL_STACK, (uint32_t)thread->inner_tid)) == 0;
    channel->signalling = false;
    return sent;
}

static int request_stack(struct target *target, struct target_thread *thread, enum urgency urgency)
{
    struct thread_slot *const slot = target_slot(target, thread);
    if (!slot)
        return NO_REQUEST;
    if (urgency == AT_ONCE)
        return send_signal(target, thread) ? REQUEST_BY_SIGNAL : NO_REQUEST;
    slot->stack_wanted = true;
    return REQUEST_BY_TIMER;
}

static void end_request(struct target *target, uint16_t slot, int request, bool withdrawn)
{
    (void)withdrawn;
    if (request == REQUEST_BY_TIMER)
        target->channel->threads[slot].stack_wanted = false;
}

/* One that finds no room is asked for again at the next routine. */
static void post_errand(struct target *target, union errand errand)
{
    _Atomic uint64_t *const errands = target->channel->errands;
    for (size_t i = 0; i < ERRANDS_MAX; i++)
        if (errands[i] == errand.word)
            return;
    for (size_t i = 0; i < ERRANDS_MAX; i++)
        if (errands[i] == 0 &&
            atomic_compare_exchange_strong(&errands[i], &(uint64_t){0}, errand.word))
            break;
    atomic_store_explicit(&target->channel->errands_posted, true, memory_order_release);
}

static uint32_t block_limit(struct target *target)
{
    const uint32_t limit = target->channel ? target->channel->heap.mirrored : 0;
    return MINIMUM(limit, (uint32_t)LIVE_SLOTS_MAX);
}

static bool read_block(struct target *target, uint32_t slot, struct live_block *block)
{
    return channel_read_block(&remote_of(target)->image.shared->blocks[slot], block);
}

static uint32_t block_changes(struct target *target)
{
    return target->channel->heap.changes;
}

/* Null unless that process still runs the program that the child was forked from. */
static struct remote *live_parent(const struct remote *child, pid_t pid)
{
    struct remote *const parent = remotes_find(child->remotes, pid);
    return parent && parent->life == REMOTE_LIVE && parent->image.mode == REMOTE_JOINED &&
                   parent->image.number == child->image.parent_number
               ? parent
               : NULL;
}

static bool parent_lives(struct target *target)
{
    return live_parent(remote_of(target),
                       (pid_t)task_read_stat(target_task(target, target->pid),
                                             &target->gatherer->text, STAT_PARENT));
}

/* See fork_pace.h. */
static void teach_parent(struct target *target, const struct sample *sample)
{
    const struct remote *const child = remote_of(target);
    struct remote *const parent = live_parent(child, child->image.parent_pid);
    if (!parent || !fork_pace_is_fast(&parent->target.forks, target->opened_ns) ||
        sample->time_ns - target->opened_ns > YOUNG_CHILD_NS)
        return;
    unwinder_learn_frames(&parent->target.unwinder, sample->frames, sample->frame_count);
    rule_cache_offer(&parent->target.unwinder.space.rules);
    parent->target.channel->offers_rules = true;
}

static int64_t read_process_clock(const void *remote)
{
    return remote_cpu_ns(remote);
}

static int64_t grant(struct target *target, enum cpu_stream stream, int64_t claimed_ns)
{
    struct remote *const remote = remote_of(target);
    int64_t *const granted_ns = &remote->allowance.granted_ns[ALLOWANCE_SLOW];
    /* Its time from before anybody watched, and what perf events sampled, is spent too. */
    if (target->balance.open)
        *granted_ns = MAXIMUM(*granted_ns, cpu_balance_accounted_ns(&target->balance));
    const int64_t unread_ns = remote->clock_read_ns ? monotonic_ns() - remote->clock_read_ns : 0;
    const struct cpu_claim claim = {
        .stream = stream,
        .claimed_ns = claimed_ns,
        .period_ns = MAXIMUM(target->timers.period_ns, SECOND_NS / target->gatherer->settings->hz),
        .threads = target->threads.count,
        .unread_ns_max = unread_ns * remote->remotes->cpu_count,
        .read_clock = read_process_clock,
        .process = remote};
    return allowance_grant(&remote->allowance, &remote->remotes->pool, &claim);
}

static void allow_cpu(struct target *target, struct sample *sample)
{
    int64_t *const time_ns = &sample->values[0];
    *time_ns = grant(target, sample->stream, *time_ns);
    /* Fast requests get this sample too, unless they have had its time already. */
    if (sample->stream == CPU_STREAM_ALL && grant(target, CPU_STREAM_FAST, *time_ns) < *time_ns)
        sample->stream = CPU_STREAM_SLOW;
}

const struct target_operations joined_operations = {
    .threads_max = THREADS_MAX,
    .wall_round_ns = REMOTE_WALL_ROUND_NS,
    .thread_cpu_ns = remote_thread_cpu_ns,
    .read_times = remote_read_times,
    .refresh_code = refresh_code,
    .drain = drain_in_passing,
    .tick = tick,
    .flush = flush_samples,
    .request_stack = request_stack,
    .end_request = end_request,
    .retimes_itself = true,
    .run_errand = post_errand,
    .allow_cpu = allow_cpu,
    .notice_cold = teach_parent,
    .tracer = tracer_proxy_find,
    .block_limit = block_limit,
    .read_block = read_block,
    .block_changes = block_changes,
    .parent_lives = parent_lives,
};

static void take_goodbye(struct remote *remote)
{
    struct target *const target = &remote->target;
    refresh_code(target);
    target_flush(target,
                 &(struct flush){.kinds = ~(1U << PROFILE_THREADS), .time_ns = monotonic_ns()});
}

void joined_answer(struct remote *remote)
{
    struct target *const target = &remote->target;
    struct channel *const channel = target->channel;
    const uint32_t ticket = channel->asked;
    if (ticket == channel->answered)
        return;
    const uint32_t calls = atomic_exchange(&channel->calls, 0);
    if (calls & CALL_FOREIGN_PROGRAM) {
        remote->image.leaving_ns = monotonic_ns();
        children_expect(remote->remotes);
    }
    target_visit(target);
    if (calls & CALL_SCAN) {
        refresh_code(target);
        spans_find_context(target);
    }
    if (calls & CALL_OPEN_FILES)
        census_take(target);
    if (calls & (CALL_GOODBYE | CALL_PAUSE_EVENTS)) {
        signallers_pause(target);
        errand_event_close(&remote->image.errand_event, target);
    }
    if (calls & CALL_GOODBYE)
        take_goodbye(remote);
    heap_watch_peak(target->gatherer);
    counter_publish(&channel->answered, ticket);
}
