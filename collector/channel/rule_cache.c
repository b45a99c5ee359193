/* The writer's side of the rule cache. */
#include "collector/channel/rule_cache.h"

/* One huge row must not push out everything else; the rest of it is learned when it is met. */
enum { RANGE_BYTES_MAX = PIECES_MAX / 8 * PIECE_BYTES };

#define STORE(writer, field, value)                                                                \
    do {                                                                                           \
        atomic_store_explicit(&(writer)->cache->field, value, memory_order_release);               \
        if ((writer)->mirror)                                                                      \
            atomic_store_explicit(&(writer)->mirror->field, value, memory_order_release);          \
    } while (0)

/* The stores that follow are releases, so a reader that sees one of them sees an odd version. */
static void advance_version(struct rule_writer *writer, uint32_t steps)
{
    const uint32_t version = writer->cache->version + steps;
    STORE(writer, version, version);
}

static void empty(struct rule_writer *writer)
{
    advance_version(writer, 1);
    for (size_t i = 0; i < COUNT_OF(writer->cache->piece_slots); i++)
        STORE(writer, piece_slots[i], 0);
    writer->last_piece = 0;
    STORE(writer, offer.piece_count, 0);
    advance_version(writer, 1);
}

/* 0, the unknown rule, when there are too many kinds of frame; the gatherer then walks those. */
static uint16_t intern_rule(struct rule_writer *writer, const struct rule *rule)
{
    const uint64_t hash =
        hash_word((uint64_t)rule->frame_offset << 32 ^ (uint64_t)rule->fp_offset << 20 ^
                  (uint64_t)rule->extra_offset << 8 ^ (uint64_t)rule->base << 3 ^ rule->kind);
    for (uint64_t i = hash;; i++) {
        uint16_t *const slot = &writer->rule_slots[i % COUNT_OF(writer->rule_slots)];
        if (*slot == 0 && writer->last_rule + 1 < RULES_MAX) {
            *slot = (uint16_t)++writer->last_rule;
            writer->cache->rules[*slot] = *rule;
            if (writer->mirror)
                writer->mirror->rules[*slot] = *rule;
        }
        if (*slot == 0 || rule_equal(&writer->cache->rules[*slot], rule))
            return *slot;
    }
}

static void fill(struct rule_writer *writer, uint16_t piece, uint64_t start, uint64_t limit,
                 uint16_t number)
{
    for (uint64_t address = start; address < limit; address++)
        STORE(writer, pieces[piece][address % PIECE_BYTES], number);
}

static uint16_t make_piece(struct rule_writer *writer, uint64_t key)
{
    uint64_t entry;
    const uint32_t slot = rule_cache_slot(writer->cache, key, &entry);
    if (entry == 0) {
        entry = key << 16 | ++writer->last_piece;
        fill(writer, (uint16_t)entry, 0, PIECE_BYTES, 0);
        STORE(writer, piece_slots[slot], entry);
    }
    return (uint16_t)entry;
}

void rule_cache_add(struct rule_writer *writer, uint64_t start, uint64_t limit,
                    const struct rule *rule)
{
    if (start >= limit || limit >> 56)
        return;
    limit = MINIMUM(limit, start + RANGE_BYTES_MAX);
    if (writer->last_piece + (limit - start) / PIECE_BYTES + 3 > PIECES_MAX)
        empty(writer);
    const uint16_t number = intern_rule(writer, rule);
    for (uint64_t key = start >> PIECE_BITS; key << PIECE_BITS < limit; key++)
        fill(writer, make_piece(writer, key), MAXIMUM(start, key << PIECE_BITS),
             MINIMUM(limit, (key + 1) << PIECE_BITS), number);
}

void rule_cache_forget(struct rule_writer *writer, uint64_t start, uint64_t limit)
{
    const struct rule_cache *const cache = writer->cache;
    for (size_t i = 0; writer->last_piece > 0 && i < COUNT_OF(cache->piece_slots); i++) {
        const uint64_t entry = atomic_load_explicit(&cache->piece_slots[i], memory_order_relaxed);
        const uint64_t first = entry >> 16 << PIECE_BITS;
        if (entry != 0)
            fill(writer, (uint16_t)entry, MAXIMUM(start, first),
                 MINIMUM(limit, first + PIECE_BYTES), 0);
    }
    STORE(writer, has_forgotten, true);
    /* So that threads drop their copies of what was there. */
    advance_version(writer, 2);
}

void rule_cache_offer(struct rule_writer *writer)
{
    const uint32_t number = writer->cache->offer.number + 1;
    STORE(writer, offer.rule_count, writer->last_rule + 1);
    STORE(writer, offer.piece_count, writer->last_piece + 1);
    STORE(writer, offer.number, number);
}

void rule_cache_set_generated(struct rule_writer *writer, const uint64_t *bounds, uint32_t count)
{
    count = MINIMUM(count, (uint32_t)GENERATED_RANGES_MAX);
    advance_version(writer, 1);
    for (size_t i = 0; i < count; i++) {
        STORE(writer, generated[i].start, bounds[2 * i]);
        STORE(writer, generated[i].limit, bounds[2 * i + 1]);
    }
    STORE(writer, generated_count, count);
    advance_version(writer, 1);
}

void rule_cache_set_generation(struct rule_writer *writer, uint32_t generation)
{
    STORE(writer, generation, generation);
}
