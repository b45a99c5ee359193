/* The rule for each address that the gatherer has learned, for signal handlers to read without
 * a lock. Code is divided into small pieces; a hash table finds a piece, which holds a rule's
 * number for each of its bytes, so that a whole function is warm once any of it has been seen.
 *
 * There is one writer. It publishes a rule before its number and a piece before its slot, with
 * release. Rules never change. Pieces are reused only when the cache is emptied, during which
 * `version` is odd, so a reader checks that it saw one even version throughout. */
#pragma once

#include "collector/channel/rule.h"

#include <stdatomic.h>

enum {
    PIECE_BITS = 8,
    PIECE_BYTES = 1 << PIECE_BITS,
    PIECES_MAX = BY_WORD_SIZE(3 << 12, 1 << 11), /* each takes twice its size */
    PIECE_SLOT_BITS = 14,
    SLOTS_PER_LINE = 8,
    RULES_MAX = 1 << 13,
    GENERATED_RANGES_MAX = 256,
};

struct address_range {
    _Atomic uint64_t start;
    _Atomic uint64_t limit;
};

struct rule_cache {
    _Atomic uint32_t version;
    /* The loader's generation that the rules hold for; see address_space.h. */
    _Atomic uint32_t generation;
    _Atomic uint32_t generated_count;
    _Atomic uint32_t has_forgotten; /* so rules from a parent's cache may be wrong here */
    /* What the process may copy for its children. The number grows after the counts do. */
    struct {
        _Atomic uint32_t number;
        _Atomic uint32_t rule_count;
        _Atomic uint32_t piece_count;
    } offer;
    /* Executable memory with no tables, in order. It is often vast, so it takes no pieces. */
    struct address_range generated[GENERATED_RANGES_MAX];
    struct rule rules[RULES_MAX];
    /* (address >> PIECE_BITS) << 16 | the piece's number. Piece 0 and rule 0 are unknown. */
    _Alignas(64) _Atomic uint64_t piece_slots[1 << PIECE_SLOT_BITS];
    _Atomic uint16_t pieces[PIECES_MAX][PIECE_BYTES];
};

/* Zero it, and set `cache`, which is zeroed too. The writer reads back what it wrote, so a cache
 * that an untrusted process can change is only ever a mirror, which gets the same stores. */
struct rule_writer {
    struct rule_cache *cache;
    struct rule_cache *mirror; /* or null */
    uint32_t last_piece;
    uint32_t last_rule;
    uint16_t rule_slots[RULES_MAX * 2];
};

/* When the cache is full it is emptied first. */
void rule_cache_add(struct rule_writer *writer, uint64_t start, uint64_t limit,
                    const struct rule *rule);
void rule_cache_forget(struct rule_writer *writer, uint64_t start, uint64_t limit);
/* Tells the process that there is more to copy for its children. */
void rule_cache_offer(struct rule_writer *writer);
/* Replaces the ranges without tables, given as start and limit in turn. */
void rule_cache_set_generated(struct rule_writer *writer, const uint64_t *bounds, uint32_t count);
/* Whoever sees this generation no longer finds the rules that were forgotten before. */
void rule_cache_set_generation(struct rule_writer *writer, uint32_t generation);

/* The slot that holds a piece, or the empty one where it would go. */
static inline uint32_t rule_cache_slot(const struct rule_cache *cache, uint64_t key,
                                       uint64_t *entry)
{
    /* Neighbouring pieces share a cache line. The odd step reaches every slot. */
    const uint64_t line = key / SLOTS_PER_LINE * 0x9e3779b97f4a7c15U >> (64 - PIECE_SLOT_BITS);
    uint32_t slot = (uint32_t)(line / SLOTS_PER_LINE * SLOTS_PER_LINE + key % SLOTS_PER_LINE);
    for (;; slot = (slot + SLOTS_PER_LINE + 1) % COUNT_OF(cache->piece_slots)) {
        *entry = atomic_load_explicit(&cache->piece_slots[slot], memory_order_acquire);
        if (LIKELY(*entry >> 16 == key) || *entry == 0)
            return slot;
    }
}

static inline const _Atomic uint16_t *rule_cache_piece(const struct rule_cache *cache,
                                                       uint64_t address)
{
    uint64_t entry;
    rule_cache_slot(cache, address >> PIECE_BITS, &entry);
    return cache->pieces[(uint16_t)entry];
}

static inline const struct rule *
rule_cache_in_piece(const struct rule_cache *cache, const _Atomic uint16_t *piece, uint64_t address)
{
    return &cache->rules[atomic_load_explicit(&piece[address % PIECE_BYTES], memory_order_acquire)];
}

static inline const struct rule *rule_cache_find(const struct rule_cache *cache, uint64_t address)
{
    return rule_cache_in_piece(cache, rule_cache_piece(cache, address), address);
}

static inline bool rule_cache_is_generated(const struct rule_cache *cache, uint64_t address)
{
    uint32_t low = 0;
    uint32_t high = atomic_load_explicit(&cache->generated_count, memory_order_acquire);
    while (low < high) {
        const uint32_t middle = (low + high) / 2;
        const struct address_range *const range = &cache->generated[middle];
        if (address < atomic_load_explicit(&range->start, memory_order_acquire))
            high = middle;
        else if (address >= atomic_load_explicit(&range->limit, memory_order_acquire))
            low = middle + 1;
        else
            return true;
    }
    return false;
}
