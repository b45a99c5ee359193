/* A sleeping thread is read from outside. One that is awake is asked for its stack, and inspected
 * again meanwhile, in case it falls asleep first. */
#include "collector/gather/dump.h"

#include "collector/gather/census.h"

#include <string.h>

enum {
    OWN_ANSWER_WAIT_NS = 50 * MILLISECOND_NS, /* a fork in the host waits for us meanwhile */
    ANSWER_WAIT_NS = 100 * MILLISECOND_NS,
    PAUSE_NS = 500 * MICROSECOND_NS,
};

/* By the end of the dump, the thread may have left the table, and its slot may be another's. */
struct entry {
    pid_t tid;
    struct stack_request request;
    enum finding finding;
    bool done;
    bool signalled;
    int64_t cpu_ns;
    int state;
    struct inspection inspection;
    struct mutex_wait mutex;
    struct thread_details details;
};

#define FOR_EACH_ENTRY(each, target)                                                               \
    for (struct entry *each = (target)->dump.data;                                                 \
         (size_t)((char *)each - (char *)(target)->dump.data) < (target)->dump.size; each++)

static int64_t read_clock(struct target *target, const struct entry *entry)
{
    return target->operations->thread_cpu_ns(target, entry->tid);
}

void dump_take_answer(struct target *target, const struct target_thread *thread,
                      const struct stack_answer *answer)
{
    FOR_EACH_ENTRY (entry, target) {
        if (entry->tid != thread->tid || entry->done)
            continue;
        if (entry->signalled)
            entry->inspection.wait = answer->wait;
        entry->state = entry->signalled ? answer->wait.state : STATE_RUNNING;
        entry->inspection.stack = saved_stack_new(target, answer->sample, entry->state,
                                                  answer->labels, answer->generation);
        entry->done = true;
        stack_request_end(target, &entry->request, false);
    }
}

static void list_threads(struct target *target)
{
    FOR_EACH_TARGET_THREAD (thread, &target->threads) {
        const struct thread_slot *const slot = target_slot(target, thread);
        struct entry entry = {.tid = thread->tid};
        /* No wrapper can tell which slot is that of a foreign thread that was never sampled. */
        if (!slot || slot->foreign)
            census_read_name(target, thread);
        target_read_thread(target, thread, &entry.details);
        if (buffer_append(&target->dump, &entry, sizeof entry) < 0)
            target_note(target, PROFILE_THREADS, "there was no memory to list process %d's threads",
                        target->pid);
    }
}

static void inspect(struct target *target, struct entry *entry, bool may_signal)
{
    struct target_thread *const thread = thread_table_find(&target->threads, entry->tid);
    const int64_t before_ns = entry->cpu_ns;
    entry->cpu_ns = thread ? read_clock(target, entry) : -1;
    entry->finding = entry->cpu_ns < 0
                         ? FOUND_GONE
                         : inspect_thread(target, thread, entry->cpu_ns, &entry->inspection);
    if (entry->finding != FOUND_AWAKE)
        entry->state = entry->inspection.wait.state;
    else if (before_ns == 0 || entry->state != STATE_RUNNING)
        entry->state = read_clock(target, entry) != (before_ns ? before_ns : entry->cpu_ns)
                           ? STATE_RUNNING
                           : STATE_RUNNABLE;

    const bool hidden = entry->finding == FOUND_HIDDEN;
    entry->done = entry->finding != FOUND_AWAKE && !(hidden && may_signal && target->channel);
    if (entry->done || hidden)
        stack_request_end(target, &entry->request, true);
    if (entry->done || entry->request.is_open)
        return;
    stack_request_open(target, &entry->request, thread, hidden ? AT_ONCE : WHEN_RUNNING);
    entry->signalled = hidden && entry->request.is_open;
}

/* Returns whether any thread has yet to answer. */
static bool advance(struct target *target, bool may_signal, bool first)
{
    bool waiting = false;
    FOR_EACH_ENTRY (entry, target)
        waiting |= !entry->done;
    if (waiting && !first)
        target->operations->drain(target);
    waiting = false;
    FOR_EACH_ENTRY (entry, target) {
        if (!entry->done && !entry->signalled)
            inspect(target, entry, may_signal);
        waiting |= !entry->done;
    }
    return waiting;
}

static void gather(struct gatherer *gatherer, bool may_signal)
{
    for (int64_t deadline_ns = 0;;) {
        bool waiting = false, is_own = false;
        FOR_EACH_TARGET (target, &gatherer->targets) {
            waiting |= advance(target, may_signal, deadline_ns == 0);
            is_own |= target->unwinder.space.is_own;
        }
        if (deadline_ns == 0)
            deadline_ns = monotonic_ns() + (is_own ? OWN_ANSWER_WAIT_NS : ANSWER_WAIT_NS);
        if (!waiting || monotonic_ns() >= deadline_ns)
            return;
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
}

/* A mutex holds its owner's id in the process's own pid namespace. */
static pid_t outer_id(const struct target *target, pid_t inner_tid)
{
    if (!target->has_inner_ids || inner_tid == 0)
        return inner_tid;
    const struct target_thread *const thread = thread_table_find_inner(&target->threads, inner_tid);
    return thread ? thread->tid : 0;
}

/* Owners are read one after another, so they show a true cycle only if every waiter in it stood
 * still throughout. One that was signalled has run, and its clock is read afresh. */
static void find_mutex_owners(struct target *target)
{
    FOR_EACH_ENTRY (entry, target)
        if (entry->signalled)
            entry->cpu_ns = read_clock(target, entry);
    FOR_EACH_ENTRY (entry, target)
        if (entry->state >= 0)
            entry->mutex = task_find_mutex(target->unwinder.space.memory, &entry->inspection.wait);
    FOR_EACH_ENTRY (entry, target)
        entry->mutex.owner = entry->mutex.owner && read_clock(target, entry) == entry->cpu_ns
                                 ? outer_id(target, entry->mutex.owner)
                                 : 0;
}

static const struct saved_stack *stand_in(struct target *target, struct entry *entry)
{
    if (entry->finding == FOUND_ASLEEP)
        return NULL;
    const struct target_thread *const thread = thread_table_find(&target->threads, entry->tid);
    const struct saved_stack *const latest = thread ? thread->account.running : NULL;
    if (entry->finding == FOUND_AWAKE) {
        target_note(target, PROFILE_THREADS,
                    "threads of process %d got no CPU in time, or block the profiler's "
                    "signal: they show their last CPU sample, or [unsampled]",
                    target->pid);
        if (latest && latest->generation == unwinder_generation(&target->unwinder))
            return latest;
    }
    entry->inspection.stack =
        saved_stack_unsampled(target, entry->details.start_address, entry->details.labels);
    return entry->inspection.stack;
}

static void emit(struct target *target, struct entry *entry, const struct flush *flush)
{
    struct sample sample = {.kind = PROFILE_THREADS,
                            .time_ns = flush->time_ns,
                            .round = flush->round,
                            .key = (uint64_t)entry->tid,
                            .values = {1, MAXIMUM(entry->cpu_ns, 0), entry->mutex.owner,
                                       (int64_t)entry->mutex.address}};
    memcpy(sample.thread, entry->details.name, sizeof sample.thread);
    const struct saved_stack *const stack = entry->inspection.stack;
    saved_stack_emit(target, stack ? stack : stand_in(target, entry), entry->state, sample);
}

static void finish(struct target *target, const struct flush *flush)
{
    bool any_hidden = false;
    find_mutex_owners(target);
    FOR_EACH_ENTRY (entry, target) {
        stack_request_end(target, &entry->request, true);
        if (entry->finding != FOUND_GONE)
            emit(target, entry, flush);
        any_hidden |= entry->finding == FOUND_HIDDEN;
        saved_stack_free(target, entry->inspection.stack);
    }
    buffer_free(&target->dump);
    if (any_hidden)
        inspect_explain_hidden(target, PROFILE_THREADS, flush->signal);
}

void dump_threads(struct gatherer *gatherer, const struct flush *flush)
{
    bool any_signalled = false;
    FOR_EACH_TARGET (target, &gatherer->targets)
        list_threads(target);
    gather(gatherer, flush->signal);
    FOR_EACH_TARGET (target, &gatherer->targets)
        FOR_EACH_ENTRY (entry, target)
            any_signalled |= entry->signalled;
    /* So that they are back in their waits. */
    if (any_signalled)
        nanosleep(&(struct timespec){.tv_nsec = 4 * PAUSE_NS}, NULL);
    FOR_EACH_TARGET (target, &gatherer->targets)
        finish(target, flush);
}
