/* The sampled blocks that have not been freed, by address. The host's threads add and remove them
 * with no lock, and the gatherer reads the table when it is asked for a profile. A free is
 * therefore never a message that could be dropped, or overtake its allocation.
 *
 * An address has one bucket in each of several levels, and takes the first free slot among them.
 * A level is four times the last, and is mapped only once those are crowded.
 *
 * A slot is claimed through its address with acquire, and given up with release. Its block is read
 * like a sequence lock's data, between two loads of `state`; stores release and loads acquire. The
 * host orders a block's free after its allocation, so the filter needs no order of its own. */
#pragma once

#include "collector/channel/estimate.h"

#include <stdatomic.h>

enum {
    LIVE_BUCKET_SLOTS = 8,
    LIVE_FIRST_LEVEL_BITS = 9,
    LIVE_LEVELS = BY_WORD_SIZE(5, 3),
    LIVE_FILTER_BITS = 16,
    /* Slots are numbered through all the levels. */
    LIVE_SLOTS_MAX = (LIVE_BUCKET_SLOTS << LIVE_FIRST_LEVEL_BITS) * ((1 << 2 * LIVE_LEVELS) / 3),
};

/* What has become of the stack that allocated a block. */
enum block_state {
    BLOCK_NONE,      /* the slot is empty */
    BLOCK_QUEUED,    /* it is, or is about to be, in a record with the block's ticket */
    BLOCK_UNSAMPLED, /* the profiler was not running */
    BLOCK_LOST,      /* there was no room for it */
    BLOCK_STATE_COUNT,
};

/* Names a block for as long as it lives, and no other after it: a count of its slot's uses << 32 |
 * the slot's number + 1. */
typedef uint64_t live_ticket;

static inline uint32_t live_ticket_slot(live_ticket ticket)
{
    return (uint32_t)ticket - 1;
}

static inline uint32_t live_ticket_uses(live_ticket ticket)
{
    return (uint32_t)(ticket >> 32);
}

struct live_block {
    struct weight weight;
    uint32_t epoch;
    uint32_t uses;
    uint32_t state; /* enum block_state */
};

struct live_bucket {
    _Alignas(64) _Atomic uintptr_t addresses[LIVE_BUCKET_SLOTS];
    struct live_slot {
        _Atomic uint64_t state; /* a count of its uses << 32 | an enum block_state */
        _Atomic int64_t count;
        _Atomic int64_t bytes;
        _Atomic uint32_t epoch;
        size_t size; /* for whoever has detached it */
    } slots[LIVE_BUCKET_SLOTS];
};

/* A zeroed table is empty. */
struct live_table {
    /* How many blocks have each prefix of the hash. Buckets are chosen by its prefixes too, so no
     * count can pass the few dozen slots that one prefix leads to. */
    _Atomic uint8_t filter[1 << LIVE_FILTER_BITS];
    struct live_bucket *_Atomic later_levels[LIVE_LEVELS - 1];
    _Atomic uint32_t epoch;   /* given to each new block */
    _Atomic uint32_t changes; /* grows after each, with release */
    /* If set, hears of each block after it is added or enlarged, with the bytes that it gained, and
     * both before and after it is removed: first with 0, and then with the bytes that went. */
    void (*_Atomic observer)(uint32_t slot, uint32_t epoch, int64_t change_bytes);
    struct live_bucket first_level[1 << LIVE_FIRST_LEVEL_BITS];
};

static inline uint64_t live_hash(uintptr_t address)
{
    return address * 0x9e3779b97f4a7c15U;
}

/* False for nearly every address that is not in the table. One load, from a line seldom written. */
static inline bool live_table_may_hold(const struct live_table *table, uintptr_t address)
{
    return atomic_load_explicit(&table->filter[live_hash(address) >> (64 - LIVE_FILTER_BITS)],
                                memory_order_relaxed) != 0;
}

/* Takes the place of any block at that address. 0 if there is no room, or the address is 0 or 1. */
live_ticket live_table_add(struct live_table *table, uintptr_t address, size_t size,
                           struct weight weight, enum block_state state);
/* Maps the next level, with a system call. False if there can be no more. */
bool live_table_grow(struct live_table *table);

/* Parts a block from its address, which others may then use; 0 if there is none. It still counts
 * as live until it is settled: put back if `kept`, or else removed. */
live_ticket live_table_detach(struct live_table *table, uintptr_t address);
void live_table_settle(struct live_table *table, live_ticket ticket, uintptr_t address, bool kept);
void live_table_remove(struct live_table *table, uintptr_t address);
/* Removes the blocks in a range of memory that the caller owns, at addresses aligned to a word. */
void live_table_remove_range(struct live_table *table, uintptr_t start, size_t size);
/* If the block has turned out larger than it was added as, raises its bytes in proportion. */
void live_table_enlarge(struct live_table *table, uintptr_t address, size_t size);

/* Makes a queued block BLOCK_LOST. Does nothing if it has been freed. */
void live_table_lose(struct live_table *table, live_ticket ticket);

/* One past the highest slot that is mapped. */
uint32_t live_table_limit(struct live_table *table);
/* False if the slot is empty, or its block came or went meanwhile. */
bool live_table_read(struct live_table *table, uint32_t slot, struct live_block *block);
