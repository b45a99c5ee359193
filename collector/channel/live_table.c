#include "collector/channel/live_table.h"

#include "collector/base/raw_syscall.h"

#include <sys/mman.h>

/* What a slot may hold in place of an address. */
enum { VACANT, DETACHED };

struct place {
    _Atomic uintptr_t *address;
    struct live_slot *slot;
};

static unsigned level_bits(unsigned level)
{
    return LIVE_FIRST_LEVEL_BITS + 2 * level;
}

/* Null past the last that is mapped. */
static struct live_bucket *level_buckets(struct live_table *table, unsigned level)
{
    if (level == 0)
        return table->first_level;
    return level < LIVE_LEVELS
               ? atomic_load_explicit(&table->later_levels[level - 1], memory_order_acquire)
               : NULL;
}

/* The number of a level's first slot. */
static uint32_t level_start(unsigned level)
{
    return (LIVE_BUCKET_SLOTS << LIVE_FIRST_LEVEL_BITS) * ((1U << 2 * level) / 3);
}

static struct place locate(struct live_table *table, uint32_t slot)
{
    unsigned level = 0;
    while (slot >= level_start(level + 1))
        level++;
    const uint32_t index = slot - level_start(level);
    struct live_bucket *const buckets = level_buckets(table, level);
    if (!buckets)
        __builtin_unreachable(); /* a level is never unmapped */
    struct live_bucket *const bucket = &buckets[index / LIVE_BUCKET_SLOTS];
    return (struct place){&bucket->addresses[index % LIVE_BUCKET_SLOTS],
                          &bucket->slots[index % LIVE_BUCKET_SLOTS]};
}

/* The load is sequentially consistent, as are the changes of state before it. So whoever sets the
 * observer and then reads the table misses nothing. */
static void notify(struct live_table *table, live_ticket ticket, const struct live_slot *slot,
                   int64_t change_bytes)
{
    void (*const observer)(uint32_t, uint32_t, int64_t) = table->observer;
    if (change_bytes != 0)
        atomic_fetch_add_explicit(&table->changes, 1, memory_order_release);
    if (observer)
        observer(live_ticket_slot(ticket), slot->epoch, change_bytes);
}

/* `word` is a ticket or a state. */
static uint64_t with_low_half(uint64_t word, uint32_t half)
{
    return word >> 32 << 32 | half;
}

static _Atomic uint8_t *filter_count(struct live_table *table, uintptr_t address)
{
    return &table->filter[live_hash(address) >> (64 - LIVE_FILTER_BITS)];
}

/* Among an address's slots, changes the first that holds `from`. Returns a ticket's low half. */
static uint32_t exchange(struct live_table *table, uintptr_t address, uintptr_t from, uintptr_t to)
{
    struct live_bucket *buckets;
    for (unsigned level = 0; (buckets = level_buckets(table, level)); level++) {
        const uint32_t bucket = (uint32_t)(live_hash(address) >> (64 - level_bits(level)));
        for (uint32_t i = 0; i < LIVE_BUCKET_SLOTS; i++) {
            _Atomic uintptr_t *const held = &buckets[bucket].addresses[i];
            uintptr_t expected = from;
            if (atomic_load_explicit(held, memory_order_relaxed) == from &&
                atomic_compare_exchange_strong_explicit(held, &expected, to, memory_order_acquire,
                                                        memory_order_relaxed))
                return level_start(level) + bucket * LIVE_BUCKET_SLOTS + i + 1;
        }
    }
    return 0;
}

live_ticket live_table_add(struct live_table *table, uintptr_t address, size_t size,
                           struct weight weight, enum block_state state)
{
    live_table_remove(table, address);
    const uint32_t position = address > DETACHED ? exchange(table, address, VACANT, DETACHED) : 0;
    if (position == 0)
        return 0;
    struct live_slot *const slot = locate(table, live_ticket_slot(position)).slot;
    const uint64_t uses = atomic_load_explicit(&slot->state, memory_order_relaxed) + (1ULL << 32);
    slot->size = size;
    atomic_store_explicit(&slot->count, weight.count, memory_order_release);
    atomic_store_explicit(&slot->bytes, weight.amount, memory_order_release);
    atomic_store_explicit(&slot->epoch, table->epoch, memory_order_release);
    slot->state = with_low_half(uses, state);
    notify(table, position, slot, weight.amount);
    atomic_fetch_add_explicit(filter_count(table, address), 1, memory_order_relaxed);
    live_table_settle(table, position, address, true);
    return with_low_half(uses, position);
}

bool live_table_grow(struct live_table *table)
{
    unsigned level = 1;
    while (level_buckets(table, level))
        level++;
    if (level == LIVE_LEVELS)
        return false;
    /* Raw calls, since a host may wrap mmap with something that allocates. */
    const size_t size = sizeof(struct live_bucket) << level_bits(level);
    const long pages = RAW_SYSCALL(CALL_MMAP, NULL, size, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (raw_failed(pages))
        return false;
    struct live_bucket *none = NULL;
    if (!atomic_compare_exchange_strong(&table->later_levels[level - 1], &none, (void *)pages))
        RAW_SYSCALL(SYS_munmap, pages, size);
    return true;
}

live_ticket live_table_detach(struct live_table *table, uintptr_t address)
{
    return address > DETACHED && live_table_may_hold(table, address)
               ? exchange(table, address, address, DETACHED)
               : 0;
}

void live_table_settle(struct live_table *table, live_ticket ticket, uintptr_t address, bool kept)
{
    const struct place place = locate(table, live_ticket_slot(ticket));
    if (!kept) {
        notify(table, ticket, place.slot, 0);
        place.slot->state &= with_low_half(UINT64_MAX, BLOCK_NONE);
        notify(table, ticket, place.slot, -place.slot->bytes);
        atomic_fetch_sub_explicit(filter_count(table, address), 1, memory_order_relaxed);
    }
    atomic_store_explicit(place.address, kept ? address : VACANT, memory_order_release);
}

void live_table_remove(struct live_table *table, uintptr_t address)
{
    const live_ticket ticket = live_table_detach(table, address);
    if (ticket)
        live_table_settle(table, ticket, address, false);
}

/* It tries each address or reads each slot, whichever are fewer. */
void live_table_remove_range(struct live_table *table, uintptr_t start, size_t size)
{
    const uint32_t limit = live_table_limit(table);
    if (size / sizeof start < limit) {
        for (uintptr_t address = start; address < start + size; address += sizeof start)
            live_table_remove(table, address);
        return;
    }
    for (uint32_t slot = 0; slot < limit; slot++) {
        const uintptr_t address =
            atomic_load_explicit(locate(table, slot).address, memory_order_relaxed);
        if (address - start < size)
            live_table_remove(table, address);
    }
}

void live_table_enlarge(struct live_table *table, uintptr_t address, size_t size)
{
    const live_ticket ticket = live_table_detach(table, address);
    if (!ticket)
        return;
    struct live_slot *const slot = locate(table, live_ticket_slot(ticket)).slot;
    if (size > slot->size) {
        const int64_t before = slot->bytes;
        slot->bytes = (int64_t)((double)before * (double)size / (double)slot->size);
        slot->size = size;
        if (slot->bytes > before)
            notify(table, ticket, slot, slot->bytes - before);
    }
    live_table_settle(table, ticket, address, true);
}

void live_table_lose(struct live_table *table, live_ticket ticket)
{
    uint64_t queued = with_low_half(ticket, BLOCK_QUEUED);
    atomic_compare_exchange_strong(&locate(table, live_ticket_slot(ticket)).slot->state, &queued,
                                   with_low_half(ticket, BLOCK_LOST));
    /* A count that found it queued has left it out. */
    atomic_fetch_add_explicit(&table->changes, 1, memory_order_release);
}

uint32_t live_table_limit(struct live_table *table)
{
    unsigned level = 1;
    while (level_buckets(table, level))
        level++;
    return level_start(level);
}

bool live_table_read(struct live_table *table, uint32_t slot, struct live_block *block)
{
    const struct live_slot *const from = locate(table, slot).slot;
    const uint64_t state = from->state;
    block->uses = (uint32_t)(state >> 32);
    block->state = (uint32_t)state;
    if (block->state == BLOCK_NONE)
        return false;
    block->weight.count = atomic_load_explicit(&from->count, memory_order_acquire);
    block->weight.amount = atomic_load_explicit(&from->bytes, memory_order_acquire);
    block->epoch = atomic_load_explicit(&from->epoch, memory_order_acquire);
    return atomic_load_explicit(&from->state, memory_order_relaxed) == state;
}
