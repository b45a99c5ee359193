#include "collector/gather/census.h"

#include "collector/base/access.h"
#include "collector/base/time_budget.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    NAME_INTERVAL_NS = 2 * SECOND_NS,
    NAME_READS_MAX = 3,
    LINKS_WITHOUT_THREADS = 2,
    UNCHECKED_THREADS_MAX = 32,
    STACK_SEARCHES_NS = 100 * MILLISECOND_NS, /* in one census, since each reads all the mappings */
};

/* The wrappers see most changes of name as they happen; this catches writes to /proc. A store here
 * may undo a wrapper's, or land in a slot that has changed hands, so each is checked afterwards. */
void census_read_name(struct target *target, struct target_thread *thread)
{
    struct thread_slot *const slot = target_slot(target, thread);
    for (int i = 0; i < NAME_READS_MAX; i++) {
        if (task_read_name(target_task(target, thread->tid), thread->name) < 0 || !slot)
            return;
        struct thread_details details;
        channel_read_thread(slot, &details);
        if (strcmp(details.name, thread->name) == 0 || slot->tid != thread->inner_tid)
            return;
        slot_set_name(slot, thread->name);
    }
}

/* A thread's control block is at the top of the mapping that holds its stack. */
static void find_stack(struct target *target, struct thread_slot *slot, uint64_t block)
{
    struct buffer *const text = &target->gatherer->text;
    if (address_space_read_maps(&target->unwinder.space, text) < 0)
        return;
    char *cursor = text->data;
    struct mapping mapping = {0}, below = {0};
    while (proc_next_mapping(&cursor, &mapping) && mapping.limit <= block)
        below = mapping;
    /* Without a guard page, the mapping may be a heap that holds other things' stacks too. */
    const bool guarded = below.limit == mapping.start && !below.readable && mapping.start < block;
    if (slot->handle == block)
        slot_set_stack(slot, guarded ? mapping.start : block, block);
}

bool census_may_signal(struct target *target, const struct target_thread *thread)
{
    const struct thread_slot *const slot = target_slot(target, thread);
    struct task_signals signals;
    if (slot && !slot->foreign)
        return true;
    return task_read_signals(target_task(target, thread->tid), &target->gatherer->text, &signals) ==
               0 &&
           !task_signals_hold(signals.blocked, target->channel->signal);
}

struct target_thread *census_enter(struct target *target, pid_t tid)
{
    struct target_thread *thread = thread_table_find(&target->threads, tid);
    if (thread)
        return thread;
    const pid_t inner_tid = target->has_inner_ids ? task_read_inner_id(target_task(target, tid),
                                                                       &target->gatherer->text)
                                                  : tid;
    if ((thread = thread_table_add(&target->threads, tid, inner_tid)))
        census_read_name(target, thread);
    return thread;
}

static bool is_own_thread(const struct target *target, pid_t inner_tid)
{
    for (size_t i = 0; i < OWN_THREADS_MAX; i++)
        if (target->own_threads[i] == inner_tid)
            return true;
    return false;
}

/* Enters the threads that the table lacks, and removes those without a slot that have gone. */
static void list_threads(struct target *target)
{
    CLEANUP(buffer_free) struct buffer ids = {0};
    if (task_list(target_task(target, 0), &ids) < 0)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&ids, pid_t); i++) {
        const pid_t tid = ((const pid_t *)ids.data)[i];
        struct target_thread *thread = thread_table_find(&target->threads, tid);
        /* A process in a new pid namespace may still see the old one's /proc. */
        if (!thread && (target->has_inner_ids || !is_own_thread(target, tid)) &&
            target->operations->thread_cpu_ns(target, tid) >= 0)
            thread = census_enter(target, tid);
        if (thread)
            thread->listed = !is_own_thread(target, thread->inner_tid);
    }
    FOR_EACH_TARGET_THREAD (thread, &target->threads) {
        if (!thread->listed && thread->slot == NO_SLOT)
            target_remove_thread(target, thread, 0);
        thread->listed = false;
    }
}

/* What one pass over the slots has asked of /proc. */
struct inquiries {
    bool listed;
    uint32_t absent; /* threads that turned out not to exist */
};

/* Each thread in the table costs reads of /proc from then on, so another process cannot have more
 * than a few for the asking. */
static bool may_exist(struct target *target, pid_t tid, struct inquiries *inquiries)
{
    if (target->unwinder.space.is_own || target->threads.count < UNCHECKED_THREADS_MAX)
        return true;
    const bool exists = inquiries->absent < UNCHECKED_THREADS_MAX &&
                        target->operations->thread_cpu_ns(target, tid) >= 0;
    inquiries->absent += !exists;
    return exists;
}

/* The thread in a live slot. */
static struct target_thread *find_owner(struct target *target, pid_t inner_tid,
                                        struct inquiries *inquiries)
{
    struct thread_table *const table = &target->threads;
    if (!target->has_inner_ids) {
        struct target_thread *const known = thread_table_find(table, inner_tid);
        return known || !may_exist(target, inner_tid, inquiries)
                   ? known
                   : thread_table_add(table, inner_tid, inner_tid);
    }
    if (!inquiries->listed)
        list_threads(target);
    inquiries->listed = true;
    return thread_table_find_inner(table, inner_tid);
}

void census_match_slots(struct target *target)
{
    const struct channel *const channel = target->channel;
    if (!channel || channel->thread_changes == target->thread_changes)
        return;
    target->thread_changes = channel->thread_changes;
    struct inquiries inquiries = {0};
    for (uint32_t number = 0, used = channel_used(channel); number < used; number++) {
        const struct thread_slot *const slot = &channel->threads[number];
        const pid_t inner_tid = slot_state(slot) == THREAD_LIVE ? slot->tid : 0;
        struct target_thread *thread = thread_table_at_slot(&target->threads, (uint16_t)number);
        if (thread && thread->inner_tid == inner_tid)
            continue;
        if (thread)
            target_remove_thread(target, thread, 0);
        thread = inner_tid > 0 ? find_owner(target, inner_tid, &inquiries) : NULL;
        if (!thread)
            continue;
        thread_table_set_slot(&target->threads, thread, (uint16_t)number);
        if (slot->foreign && thread->name[0])
            slot_set_name(&target->channel->threads[number], thread->name);
    }
}

static void clear_up(struct target *target, uint32_t number)
{
    target->operations->run_errand(
        target, (union errand){{.kind = ERRAND_CLEAR_UP, .slot = (uint16_t)number}});
}

static void look_after(struct target *target, struct target_thread *thread,
                       struct time_budget *budget)
{
    const int64_t now_ns = budget->began_ns;
    struct thread_slot *const slot = target_slot(target, thread);
    const int64_t charged_ns = atomic_load_explicit(&slot->charged_ns, memory_order_relaxed);
    if (charged_ns != thread->named_at_charge_ns && now_ns - thread->named_ns > NAME_INTERVAL_NS) {
        thread->named_at_charge_ns = charged_ns;
        thread->named_ns = now_ns;
        census_read_name(target, thread);
    }
    if (!slot->foreign)
        return;
    const uint64_t handle = slot->handle;
    if (target->operations->thread_cpu_ns(target, thread->tid) < 0)
        clear_up(target, thread->slot);
    else if (handle != 0 && slot->stack_high == 0 && time_budget_allows(budget))
        find_stack(target, slot, handle);
}

/* What the slots say of the threads that are alive. */
struct headcount {
    int in_slots;
    bool any_starting; /* and so not yet to be told from a foreign one */
    bool any_wrapped;
};

static struct headcount tend_slots(struct target *target)
{
    const struct channel *const channel = target->channel;
    struct time_budget budget = time_budget_begin(STACK_SEARCHES_NS);
    struct headcount count = {0};
    for (uint32_t number = 0, used = channel_used(channel); number < used; number++) {
        const struct thread_slot *const slot = &channel->threads[number];
        struct target_thread *const thread =
            thread_table_at_slot(&target->threads, (uint16_t)number);
        if (slot_state(slot) == THREAD_ENDED || (slot_state(slot) == THREAD_LIVE && !thread))
            clear_up(target, number);
        else if (thread)
            look_after(target, thread, &budget);
        const uint32_t state = slot_state(slot);
        count.in_slots += state != THREAD_FREE;
        count.any_starting |= state == THREAD_STARTING;
        count.any_wrapped |= state == THREAD_LIVE && !slot->foreign;
    }
    return count;
}

static void adopt_foreign_threads(struct target *target)
{
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        if (thread->slot == NO_SLOT)
            target->operations->run_errand(
                target, (union errand){{.kind = ERRAND_ADOPT,
                                        .may_signal = census_may_signal(target, thread),
                                        .tid = thread->inner_tid}});
}

/* The directory has a link for each thread. */
static int count_alive(struct target *target)
{
    char path[32] = "self/task";
    struct stat tasks;
    if (!target->unwinder.space.is_own)
        (void)snprintf(path, sizeof path, "%d/task", target->pid);
    if (access_stat(target->gatherer->proc, path, &tasks, 0) < 0)
        return -errno;
    int alive = (int)tasks.st_nlink - LINKS_WITHOUT_THREADS;
    for (size_t i = 0; i < OWN_THREADS_MAX; i++)
        alive -= target->own_threads[i] != 0;
    return alive;
}

/* It stays in /proc for as long as any other thread lives. */
static bool main_has_ended(struct target *target)
{
    const char *const status = target_read_file(target, "status");
    const char *const state = status ? proc_field(status, "State") : NULL;
    return state && *state == 'Z';
}

static bool has_threads_without_slots(const struct target *target)
{
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        if (thread->slot == NO_SLOT)
            return true;
    return false;
}

void census_take(struct target *target)
{
    if (!target->channel) {
        list_threads(target);
        target->alive = (int)target->threads.count;
        return;
    }
    census_match_slots(target);
    const struct headcount count = tend_slots(target);
    target->alive = count_alive(target);
    if (!count.any_starting &&
        (target->alive > count.in_slots || has_threads_without_slots(target))) {
        census_match_slots(target);
        list_threads(target);
        adopt_foreign_threads(target);
    }
    census_match_slots(target);
    if (target->alive == 1 && !count.any_wrapped && main_has_ended(target))
        target->alive = 0;
}
