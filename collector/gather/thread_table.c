#include "collector/gather/thread_table.h"

#include "collector/channel/channel.h"

#include <errno.h>
#include <string.h>

enum { CHAINS = 2048 };

static size_t table_bytes(uint32_t capacity)
{
    return capacity * (sizeof(struct target_thread) + sizeof(uint8_t)) +
           (THREADS_MAX + CHAINS) * sizeof(uint16_t);
}

int thread_table_open(struct thread_table *table, uint32_t capacity)
{
    struct target_thread *const entries = pages_allocate(table_bytes(capacity));
    if (!entries)
        return -ENOMEM;
    uint16_t *const chains = (uint16_t *)(entries + capacity);
    *table = (struct thread_table){.entries = entries,
                                   .chains = chains,
                                   .by_slot = chains + CHAINS,
                                   .paces = (uint8_t *)(chains + CHAINS + THREADS_MAX),
                                   .capacity = capacity};
    return 0;
}

void thread_table_clear(struct thread_table *table)
{
    const size_t size = ROUND_UP(table_bytes(table->capacity), (size_t)getpagesize());
    if (table->limit > 0 && !pages_discard(table->entries, size))
        memset(table->chains, 0, (CHAINS + THREADS_MAX) * sizeof *table->chains);
    table->limit = table->count = table->free_list = 0;
}

void thread_table_free(struct thread_table *table)
{
    pages_free(table->entries, table_bytes(table->capacity));
    *table = (struct thread_table){0};
}

static struct target_thread *entry(const struct thread_table *table, uint16_t number)
{
    return number != 0 ? &table->entries[number - 1] : NULL;
}

static uint16_t number_of(const struct thread_table *table, const struct target_thread *thread)
{
    return (uint16_t)(thread - table->entries + 1);
}

static uint16_t *chain_of(const struct thread_table *table, pid_t tid)
{
    return &table->chains[(uint32_t)tid % CHAINS];
}

struct target_thread *thread_table_find(const struct thread_table *table, pid_t tid)
{
    struct target_thread *thread = table->count > 0 ? entry(table, *chain_of(table, tid)) : NULL;
    while (thread && thread->tid != tid)
        thread = entry(table, thread->next);
    return thread;
}

struct target_thread *thread_table_find_inner(const struct thread_table *table, pid_t inner_tid)
{
    FOR_EACH_TARGET_THREAD (thread, table)
        if (thread->inner_tid == inner_tid)
            return thread;
    return NULL;
}

struct target_thread *thread_table_at_slot(const struct thread_table *table, uint16_t slot)
{
    return table->count > 0 && slot < THREADS_MAX ? entry(table, table->by_slot[slot]) : NULL;
}

struct target_thread *thread_table_add(struct thread_table *table, pid_t tid, pid_t inner_tid)
{
    if (table->count == table->capacity || tid <= 0)
        return NULL;
    struct target_thread *const thread =
        table->free_list ? entry(table, table->free_list) : &table->entries[table->limit++];
    table->free_list = table->free_list ? thread->next : 0;
    *thread = (struct target_thread){
        .tid = tid, .inner_tid = inner_tid, .slot = NO_SLOT, .next = *chain_of(table, tid)};
    *chain_of(table, tid) = number_of(table, thread);
    table->paces[thread - table->entries] = 0;
    table->count++;
    return thread;
}

void thread_table_set_slot(struct thread_table *table, struct target_thread *thread, uint16_t slot)
{
    if (thread->slot != NO_SLOT)
        table->by_slot[thread->slot] = 0;
    if (slot != NO_SLOT)
        table->by_slot[slot] = number_of(table, thread);
    thread->slot = slot;
}

void thread_table_remove(struct thread_table *table, struct target_thread *thread)
{
    uint16_t *link = chain_of(table, thread->tid);
    while (entry(table, *link) != thread)
        link = &entry(table, *link)->next;
    *link = thread->next;
    thread_table_set_slot(table, thread, NO_SLOT);
    thread->tid = 0;
    thread->next = table->free_list;
    table->free_list = number_of(table, thread);
    table->count--;
}
