/* The writer's side of the rule cache. */
#include "collector/unwind/rule_cache.h"

#include "collector/base/buffer.h"

/* One huge row must not push out everything else; the rest of it is learned when it is met. */
enum { RANGE_BYTES_MAX = PIECES_MAX / 8 * PIECE_BYTES };

struct rule_cache *rule_cache_new(void)
{
    struct rule_cache *const cache = pages_allocate(sizeof *cache);
    if (cache)
        cache->piece_count = cache->rule_count = 1;
    return cache;
}

void rule_cache_free(struct rule_cache *cache)
{
    pages_free(cache, sizeof *cache);
}

/* The stores that follow are releases, so a reader that sees one of them sees the odd version. */
static void toggle_version(struct rule_cache *cache)
{
    atomic_fetch_add_explicit(&cache->version, 1, memory_order_acq_rel);
}

static void empty(struct rule_cache *cache)
{
    toggle_version(cache);
    for (size_t i = 0; i < COUNT_OF(cache->piece_slots); i++)
        atomic_store_explicit(&cache->piece_slots[i], 0, memory_order_release);
    cache->piece_count = 1;
    toggle_version(cache);
}

/* 0, the unknown rule, when there are too many kinds of frame; the collector then walks those. */
static uint16_t intern_rule(struct rule_cache *cache, const struct rule *rule)
{
    const uint64_t hash =
        hash_word((uint64_t)rule->frame_offset << 32 ^ (uint64_t)rule->fp_offset << 20 ^
                  (uint64_t)rule->extra_offset << 8 ^ (uint64_t)rule->base << 3 ^ rule->kind);
    for (uint64_t i = hash;; i++) {
        uint16_t *const slot = &cache->rule_slots[i % COUNT_OF(cache->rule_slots)];
        if (*slot == 0 && cache->rule_count < RULES_MAX) {
            cache->rules[cache->rule_count] = *rule;
            *slot = (uint16_t)cache->rule_count++;
        }
        if (*slot == 0 || rule_equal(&cache->rules[*slot], rule))
            return *slot;
    }
}

static void fill(_Atomic uint16_t *piece, uint64_t start, uint64_t limit, uint16_t number)
{
    for (uint64_t address = start; address < limit; address++)
        atomic_store_explicit(&piece[address % PIECE_BYTES], number, memory_order_release);
}

static _Atomic uint16_t *make_piece(struct rule_cache *cache, uint64_t key)
{
    uint64_t entry;
    const uint32_t slot = rule_cache_slot(cache, key, &entry);
    if (entry == 0) {
        fill(cache->pieces[cache->piece_count], 0, PIECE_BYTES, 0);
        entry = key << 16 | cache->piece_count++;
        atomic_store_explicit(&cache->piece_slots[slot], entry, memory_order_release);
    }
    return cache->pieces[(uint16_t)entry];
}

void rule_cache_add(struct rule_cache *cache, uint64_t start, uint64_t limit,
                    const struct rule *rule)
{
    if (start >= limit || limit >> 56)
        return;
    limit = MINIMUM(limit, start + RANGE_BYTES_MAX);
    if (cache->piece_count + (limit - start) / PIECE_BYTES + 2 > PIECES_MAX)
        empty(cache);
    const uint16_t number = intern_rule(cache, rule);
    for (uint64_t key = start >> PIECE_BITS; key << PIECE_BITS < limit; key++)
        fill(make_piece(cache, key), MAXIMUM(start, key << PIECE_BITS),
             MINIMUM(limit, (key + 1) << PIECE_BITS), number);
}

void rule_cache_forget(struct rule_cache *cache, uint64_t start, uint64_t limit)
{
    for (size_t i = 0; i < COUNT_OF(cache->piece_slots); i++) {
        const uint64_t entry = atomic_load_explicit(&cache->piece_slots[i], memory_order_relaxed);
        const uint64_t first = entry >> 16 << PIECE_BITS;
        if (entry != 0)
            fill(cache->pieces[(uint16_t)entry], MAXIMUM(start, first),
                 MINIMUM(limit, first + PIECE_BYTES), 0);
    }
    /* So that threads drop their copies of what was there. */
    atomic_fetch_add_explicit(&cache->version, 2, memory_order_acq_rel);
}

void rule_cache_set_generated(struct rule_cache *cache, const uint64_t *bounds, uint32_t count)
{
    count = MINIMUM(count, (uint32_t)GENERATED_RANGES_MAX);
    toggle_version(cache);
    for (size_t i = 0; i < count; i++) {
        atomic_store_explicit(&cache->generated[i].start, bounds[2 * i], memory_order_release);
        atomic_store_explicit(&cache->generated[i].limit, bounds[2 * i + 1], memory_order_release);
    }
    atomic_store_explicit(&cache->generated_count, count, memory_order_release);
    toggle_version(cache);
}
