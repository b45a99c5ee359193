#include "collector/sample/census.h"

#include "collector/base/clock.h"
#include "collector/sample/timers.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum {
    NAME_INTERVAL_NS = 2 * SECOND_NS,
    NAME_READS_MAX = 3,
    STOP_WAIT_NS = SECOND_NS,
    TID_SLOTS = 2 * THREADS_MAX,
};

/* The wrappers see most changes of name as they happen; this catches writes to /proc. A store here
 * may undo a wrapper's, or land in a slot that has changed hands, so each is checked afterwards. */
void census_read_name(struct collection *collection, struct thread *thread)
{
    for (int i = 0; i < NAME_READS_MAX; i++) {
        if (proc_read(collection->unwinder.space.proc, &collection->text, "self/task/%d/comm",
                      thread->tid) < 0 ||
            collection->text.size == 0)
            return;
        char known[THREAD_NAME_MAX], *const name = collection->text.data;
        name[collection->text.size - 1] = '\0';
        thread_get_name(thread, known);
        if (strncmp(known, name, THREAD_NAME_MAX - 1) == 0)
            return;
        thread_set_name(thread, name);
    }
}

/* A thread's control block is at the top of the mapping that holds its stack. */
static void find_stack(struct collection *collection, struct thread *thread)
{
    const struct address_space *const space = &collection->unwinder.space;
    const uint64_t block = thread->handle;
    if (proc_read(space->proc, &collection->text, "%s/maps", space->directory) < 0)
        return;
    char *cursor = collection->text.data;
    struct mapping mapping = {0}, below = {0};
    while (proc_next_mapping(&cursor, &mapping) && mapping.limit <= block)
        below = mapping;
    /* Without a guard page, the mapping may be a heap that holds other things' stacks too. */
    const bool guarded = below.limit == mapping.start && !below.readable && mapping.start < block;
    thread_set_stack(thread, guarded ? mapping.start : block, block);
}

bool census_may_signal(struct collection *collection, const struct thread *thread)
{
    if (!thread->foreign)
        return true;
    if (proc_read(collection->unwinder.space.proc, &collection->text, "self/task/%d/status",
                  thread->tid) < 0)
        return false;
    const char *const blocked = proc_field(collection->text.data, "SigBlk");
    return blocked && !(strtoull(blocked, NULL, 16) >> (registry.signal - 1) & 1);
}

static void adopt(struct collection *collection, pid_t tid)
{
    const int64_t now_ns = clock_ns(thread_cpu_clock(tid));
    struct thread *const thread = now_ns >= 0 ? thread_claim() : NULL;
    if (!thread)
        return;
    thread->foreign = true;
    thread->tid = tid;
    if (tid == collection->pid)
        thread_set_main_stack(thread);
    census_read_name(collection, thread);
    const bool may_signal = census_may_signal(collection, thread);
    lock_take(&thread->lock);
    thread->state = THREAD_LIVE;
    timer_start(thread, now_ns, now_ns, may_signal);
    lock_release(&thread->lock);
}

static pid_t *tid_slot(pid_t known[TID_SLOTS], pid_t tid)
{
    uint64_t slot = hash_word((uint64_t)tid);
    while (known[slot % TID_SLOTS] && known[slot % TID_SLOTS] != tid)
        slot++;
    return &known[slot % TID_SLOTS];
}

static void adopt_strangers(struct collection *collection)
{
    CLEANUP(buffer_free) struct buffer listed = {0};
    CLEANUP(buffer_free) struct buffer table = {0};
    pid_t *const known = buffer_extend(&table, TID_SLOTS * sizeof *known);
    if (!known || proc_list_ids(collection->unwinder.space.proc, "self/task", &listed) < 0)
        return;
    /* One that has yet to say its id could be taken for a stranger, so leave it to next time. */
    FOR_EACH_THREAD (thread) {
        if (thread_state(thread) == THREAD_STARTING)
            return;
        if (thread_state(thread) != THREAD_FREE)
            *tid_slot(known, thread->tid) = thread->tid;
    }
    for (size_t i = 0; i < OWN_THREADS_MAX; i++)
        *tid_slot(known, collection->own_threads[i]) = collection->own_threads[i];
    for (size_t i = 0; i < BUFFER_COUNT(&listed, pid_t); i++) {
        const pid_t tid = ((const pid_t *)listed.data)[i];
        if (*tid_slot(known, tid) == 0)
            adopt(collection, tid);
    }
}

static void clear_up_if_gone(struct thread *thread)
{
    if (clock_ns(thread_cpu_clock(thread->tid)) >= 0 || !lock_try(&thread->lock))
        return;
    const enum thread_state state = thread_state(thread);
    const bool ours_to_clear = state == THREAD_ENDED || (state == THREAD_LIVE && thread->foreign);
    if (ours_to_clear)
        timer_remove(thread);
    lock_release(&thread->lock);
    if (ours_to_clear)
        thread_release(thread);
}

static void look_after(struct collection *collection, struct thread *thread, int64_t now_ns)
{
    const int64_t charged_ns = atomic_load_explicit(&thread->charged_ns, memory_order_relaxed);
    if (charged_ns != thread->named_at_charge_ns && now_ns - thread->named_ns > NAME_INTERVAL_NS) {
        thread->named_at_charge_ns = charged_ns;
        thread->named_ns = now_ns;
        census_read_name(collection, thread);
    }
    if (thread->foreign && thread->handle && !thread->stack_high)
        find_stack(collection, thread);
}

/* It stays in /proc for as long as any other thread lives. */
static bool main_has_ended(struct collection *collection)
{
    if (proc_read(collection->unwinder.space.proc, &collection->text, "self/status") < 0)
        return false;
    const char *const state = proc_field(collection->text.data, "State");
    return state && *state == 'Z';
}

int census_take(struct collection *collection)
{
    const int64_t now_ns = monotonic_ns();
    uint64_t known = 0;
    bool any_vouches = false;
    FOR_EACH_THREAD (thread) {
        if (thread_state(thread) == THREAD_ENDED ||
            (thread_state(thread) == THREAD_LIVE && thread->foreign))
            clear_up_if_gone(thread);
        if (thread_state(thread) == THREAD_LIVE)
            look_after(collection, thread, now_ns);
        known += thread_state(thread) != THREAD_FREE;
        any_vouches |= thread_state(thread) == THREAD_LIVE && !thread->foreign;
    }
    collection->counters.values[GAUGE_THREADS] = known;

    /* The directory has a link for each thread. */
    struct stat tasks;
    if (fstatat(collection->unwinder.space.proc, "self/task", &tasks, 0) < 0)
        return -errno;
    int alive = (int)tasks.st_nlink - 2;
    for (size_t i = 0; i < OWN_THREADS_MAX; i++)
        alive -= collection->own_threads[i] != 0;
    if (alive > (int)known && known < THREADS_MAX)
        adopt_strangers(collection);
    return alive == 1 && !any_vouches && main_has_ended(collection) ? 0 : alive;
}

void census_stop_timers(void)
{
    timers_set_period(0);
    FOR_EACH_THREAD (thread) {
        if (thread_state(thread) == THREAD_FREE)
            continue;
        const bool locked = lock_take_within(&thread->lock, STOP_WAIT_NS);
        timer_remove(thread);
        thread->period_ns = 0;
        if (locked)
            lock_release(&thread->lock);
    }
}
