/* A thread's tracers mostly read what they read at its last few samples, so one system call can
 * fetch that before they ask. Only addresses are kept between samples, and never what was there:
 * a wrong guess costs time and nothing else. Safe in a signal handler. */
#pragma once

#include "collector/base/common.h"
#include "collector/base/public.h"

enum {
    READ_AHEAD_BLOCKS = 384,
    READ_AHEAD_SLOTS = 1024,
    READ_AHEAD_WORDS = 6144,
    READ_AHEAD_PIECE_BYTES = 256, /* a read of up to so many is never split between blocks */
};

/* Memory is divided into blocks, and all that is wanted of one block is fetched as one range. */
struct read_ahead_policy {
    uint8_t block_bits;
    /* For so many samples a block is fetched: after it was missed, and after it was of use. */
    uint8_t fetches_after_miss;
    uint8_t fetches_after_use;
};

/* In words, from the start of a block. It begins within that, and may end beyond. */
struct read_ahead_span {
    uint16_t first;
    uint16_t limit;
};

/* Zeroed, it is empty. */
struct read_ahead {
    struct read_ahead_policy policy;
    size_t count;
    uint16_t slots[READ_AHEAD_SLOTS]; /* a hash table of 1 more than each block's index */
    struct read_ahead_block {
        uint64_t number;
        struct read_ahead_span wanted;
        struct read_ahead_span fetched;
        uint16_t position; /* of what was fetched, among the words */
        uint8_t fetches_left;
    } blocks[READ_AHEAD_BLOCKS];
    struct pprofd_range ranges[READ_AHEAD_BLOCKS];
    uint64_t words[READ_AHEAD_WORDS];
};

/* Begins a sample. The caller must then copy `count` of the `ranges` to the `words`, end to end, or
 * else clear it. Returns how many bytes that is. */
size_t read_ahead_plan(struct read_ahead *ahead, bool ranges_are_costly);
void read_ahead_clear(struct read_ahead *ahead);

/* Null unless all those bytes were fetched, in one range. They are aligned as the address is. */
const void *read_ahead_find(struct read_ahead *ahead, uint64_t address, size_t size);
/* Has the next samples fetch something that has just been read in another way. */
void read_ahead_want(struct read_ahead *ahead, uint64_t address, size_t size);

/* How many of these bytes read_ahead_want puts in the first of their ranges. */
static inline size_t read_ahead_piece(const struct read_ahead *ahead, uint64_t address, size_t size)
{
    const size_t block_bytes = (size_t)1 << ahead->policy.block_bits;
    return size <= READ_AHEAD_PIECE_BYTES
               ? size
               : MINIMUM(size, block_bytes - (address & (block_bytes - 1)));
}
