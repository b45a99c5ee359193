/* A sleeping thread is read from outside. One that is awake is asked for its stack at its next
 * clock tick, and looked at again meanwhile, in case it falls asleep first. */
#include "collector/sample/dump.h"

#include "collector/base/clock.h"
#include "collector/sample/ask.h"
#include "collector/sample/census.h"
#include "collector/sample/drain.h"
#include "collector/sample/look.h"
#include "collector/sample/wall.h"

#include <string.h>

enum {
    ANSWER_WAIT_NS = 50 * MILLISECOND_NS, /* a fork in the host waits for the collector meanwhile */
    PAUSE_NS = 500 * MICROSECOND_NS,
};

struct entry {
    struct thread *thread;
    pid_t tid;
    int timer;
    enum sight sight;
    bool done;
    bool signalled;
    int64_t cpu_ns;
    int state;
    struct look look;
    struct mutex_wait mutex;
    char name[THREAD_NAME_MAX]; /* by the end of the dump, the slot may be another thread's */
};

static struct buffer entries;

#define FOR_EACH_ENTRY(each)                                                                       \
    for (struct entry *each = entries.data;                                                        \
         (size_t)((char *)each - (char *)entries.data) < entries.size; each++)

void dump_take(const struct sample *sample, const struct record *record)
{
    FOR_EACH_ENTRY(entry)
    {
        if (entry->tid != record->tid || entry->done)
            continue;
        if (entry->signalled) {
            entry->look.wait = look_wait_of_answer(record);
            entry->state = entry->look.wait.state;
        }
        entry->look.stack = kept_new(sample, entry->state, record->labels, record->generation);
        entry->done = true;
        ask_end(&entry->timer);
    }
}

static void read_name(struct collection *collection, struct entry *entry)
{
    /* No wrapper can tell which slot is that of a foreign thread that has never been sampled. */
    if (entry->thread->foreign)
        census_read_name(collection, entry->thread);
    thread_get_name(entry->thread, entry->name);
}

static void look(struct collection *collection, struct entry *entry, bool may_signal)
{
    const clockid_t clock = thread_cpu_clock(entry->tid);
    const bool first = entry->cpu_ns == 0;
    if (first)
        read_name(collection, entry);
    entry->cpu_ns = clock_ns(clock);
    entry->sight = entry->cpu_ns < 0 ? SIGHT_GONE
                                     : look_at(collection, entry->thread, entry->tid, entry->cpu_ns,
                                               &entry->look);
    if (entry->sight != SIGHT_AWAKE)
        entry->state = entry->look.wait.state;
    else if (first || entry->state == STATE_BLOCKED)
        entry->state = clock_ns(clock) != entry->cpu_ns ? STATE_RUNNING : STATE_RUNNABLE;

    const bool hidden = entry->sight == SIGHT_HIDDEN;
    entry->done = entry->sight != SIGHT_AWAKE && !(hidden && may_signal);
    if (entry->done || hidden)
        ask_withdraw(entry->thread, &entry->timer);
    if (entry->done || entry->timer != NO_TIMER)
        return;
    entry->timer = look_ask(collection, entry->thread, entry->tid, hidden ? AT_ONCE : WHEN_RUNNING);
    entry->signalled = hidden && entry->timer != NO_TIMER;
}

static void gather(struct collection *collection, bool may_signal)
{
    for (int64_t deadline_ns = 0;;) {
        size_t left = 0;
        FOR_EACH_ENTRY(entry)
        {
            if (!entry->done && !entry->signalled)
                look(collection, entry, may_signal);
            left += !entry->done;
        }
        if (deadline_ns == 0)
            deadline_ns = monotonic_ns() + ANSWER_WAIT_NS;
        if (left == 0 || monotonic_ns() >= deadline_ns)
            return;
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
        drain_rings(collection);
    }
}

/* Owners are read one after another, so they show a true cycle only if every waiter in it stood
 * still throughout. One that was signalled has run, and its clock is read afresh. */
static void find_mutex_owners(const struct collection *collection)
{
    bool paused = false;
    FOR_EACH_ENTRY(entry)
    {
        if (!entry->signalled)
            continue;
        if (!paused)
            nanosleep(&(struct timespec){.tv_nsec = 4 * PAUSE_NS}, NULL);
        paused = true;
        entry->cpu_ns = clock_ns(thread_cpu_clock(entry->tid));
    }
    FOR_EACH_ENTRY(entry)
    if (entry->state >= 0)
        entry->mutex = task_find_mutex(collection->unwinder.space.pid, &entry->look.wait);
    FOR_EACH_ENTRY(entry)
    if (entry->mutex.owner && clock_ns(thread_cpu_clock(entry->tid)) != entry->cpu_ns)
        entry->mutex.owner = 0;
}

static const struct kept *stand_in(struct collection *collection, struct entry *entry)
{
    const struct kept *const latest = wall_latest_running(entry->tid);
    if (entry->sight == SIGHT_ASLEEP)
        return NULL;
    if (entry->sight == SIGHT_AWAKE) {
        sink_note(&collection->sink, PROFILE_THREADS,
                  "threads of process %d got no CPU in time, or block the profiler's "
                  "signal: they show their last CPU sample, or [unsampled]",
                  collection->pid);
        if (latest && latest->generation == registry.generation)
            return latest;
    }
    entry->look.stack =
        kept_unsampled(collection, entry->thread->start_address, entry->thread->labels);
    return entry->look.stack;
}

static void emit(struct collection *collection, struct entry *entry, const struct flush *flush)
{
    struct sample sample = {
        .kind = PROFILE_THREADS,
        .time_ns = flush->time_ns,
        .round = flush->round,
        .key = (uint64_t)entry->tid,
        .values = {1, entry->cpu_ns, entry->mutex.owner, (int64_t)entry->mutex.address}};
    memcpy(sample.thread, entry->name, sizeof sample.thread);
    kept_emit(collection, entry->look.stack ? entry->look.stack : stand_in(collection, entry),
              entry->state, sample);
}

void dump_threads(struct collection *collection, const struct flush *flush)
{
    FOR_EACH_THREAD (thread) {
        const struct entry entry = {.thread = thread, .tid = thread->tid, .timer = NO_TIMER};
        if (thread_state(thread) == THREAD_LIVE && entry.tid != 0 &&
            buffer_append(&entries, &entry, sizeof entry) < 0)
            sink_note(&collection->sink, PROFILE_THREADS,
                      "process %d had no memory to list every thread", collection->pid);
    }
    gather(collection, flush->signal);
    find_mutex_owners(collection);
    bool any_hidden = false;
    FOR_EACH_ENTRY(entry)
    {
        ask_withdraw(entry->thread, &entry->timer);
        if (entry->sight != SIGHT_GONE)
            emit(collection, entry, flush);
        any_hidden |= entry->sight == SIGHT_HIDDEN;
        kept_free(entry->look.stack);
    }
    buffer_free(&entries);
    if (any_hidden)
        look_explain_hidden(collection, PROFILE_THREADS, flush->signal);
}
