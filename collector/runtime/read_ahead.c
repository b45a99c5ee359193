/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/read_ahead.h"

enum { WORD = sizeof(uint64_t) };

/* A range costs the kernel about as much as 500 bytes do, or ten times that if it pins each. */
static const struct read_ahead_policy for_cheap_ranges = {9, 2, 16}, for_costly_ranges = {11, 1, 2};

_Static_assert(READ_AHEAD_SLOTS > 2 * READ_AHEAD_BLOCKS, "a search soon finds an empty slot");

/* The block's, or the empty one where it belongs. */
static uint16_t *find_slot(struct read_ahead *ahead, uint64_t number)
{
    size_t i = (number * 0x9e3779b97f4a7c15U >> 48) % READ_AHEAD_SLOTS;
    while (ahead->slots[i] != 0 && ahead->blocks[ahead->slots[i] - 1].number != number)
        i = (i + 1) % READ_AHEAD_SLOTS;
    return &ahead->slots[i];
}

static struct read_ahead_span span_of(const struct read_ahead *ahead, uint64_t address, size_t size)
{
    const size_t offset = address & ((1U << ahead->policy.block_bits) - 1);
    return (struct read_ahead_span){(uint16_t)(offset / WORD),
                                    (uint16_t)((offset + size + WORD - 1) / WORD)};
}

void read_ahead_clear(struct read_ahead *ahead)
{
    typedef uint64_t any_word __attribute__((may_alias));
    for (size_t i = 0; i < sizeof ahead->slots / WORD; i++) {
        ((any_word *)ahead->slots)[i] = 0;
        __asm__("" : "+r"(i)); /* or the loop may become a call of memset */
    }
    ahead->count = 0;
}

size_t read_ahead_plan(struct read_ahead *ahead, bool ranges_are_costly)
{
    const struct read_ahead_policy policy =
        ranges_are_costly ? for_costly_ranges : for_cheap_ranges;
    const size_t count = policy.block_bits == ahead->policy.block_bits ? ahead->count : 0;
    size_t position = 0;
    ahead->policy = policy;
    read_ahead_clear(ahead);
    for (size_t i = 0; i < count; i++) {
        const struct read_ahead_block old = ahead->blocks[i];
        const size_t words = (size_t)old.wanted.limit - old.wanted.first;
        if (old.fetches_left == 0 || words > READ_AHEAD_WORDS - position)
            continue;
        const uint64_t start =
            (old.number << policy.block_bits) + (uint64_t)old.wanted.first * WORD;
        ahead->ranges[ahead->count] = (struct pprofd_range){(uintptr_t)start, words * WORD};
        ahead->blocks[ahead->count++] = (struct read_ahead_block){
            old.number, old.wanted, old.wanted, (uint16_t)position, old.fetches_left - 1};
        *find_slot(ahead, old.number) = (uint16_t)ahead->count;
        position += words;
    }
    return position * WORD;
}

const void *read_ahead_find(struct read_ahead *ahead, uint64_t address, size_t size)
{
    const uint16_t slot = *find_slot(ahead, address >> ahead->policy.block_bits);
    if (slot == 0 || size - 1 >= sizeof ahead->words)
        return NULL;
    struct read_ahead_block *const block = &ahead->blocks[slot - 1];
    const struct read_ahead_span span = span_of(ahead, address, size);
    if (span.first < block->fetched.first || span.limit > block->fetched.limit)
        return NULL;
    block->fetches_left = ahead->policy.fetches_after_use;
    return (const uint8_t *)&ahead->words[block->position + span.first - block->fetched.first] +
           address % WORD;
}

static void want_piece(struct read_ahead *ahead, uint64_t address, size_t size)
{
    const uint64_t number = address >> ahead->policy.block_bits;
    const struct read_ahead_span span = span_of(ahead, address, size);
    const uint8_t fetches = ahead->policy.fetches_after_miss;
    uint16_t *const slot = find_slot(ahead, number);
    if (*slot != 0) {
        struct read_ahead_block *const block = &ahead->blocks[*slot - 1];
        block->wanted.first = MINIMUM(block->wanted.first, span.first);
        block->wanted.limit = MAXIMUM(block->wanted.limit, span.limit);
        block->fetches_left = MAXIMUM(block->fetches_left, fetches);
    } else if (ahead->count < READ_AHEAD_BLOCKS) {
        ahead->blocks[ahead->count++] = (struct read_ahead_block){number, span, {0, 0}, 0, fetches};
        *slot = (uint16_t)ahead->count;
    }
}

void read_ahead_want(struct read_ahead *ahead, uint64_t address, size_t size)
{
    for (size_t piece; size > 0; address += piece, size -= piece) {
        piece = read_ahead_piece(ahead, address, size);
        want_piece(ahead, address, piece);
    }
}
