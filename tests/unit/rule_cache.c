/* The cache gives the rule that it was taught for an address, or none, and never another's: not
 * even to a reader that runs while it is filled, emptied and filled again. */
#include "collector/channel/rule_cache.h"

#include "collector/base/buffer.h"
#include "collector/unwind/arch.h"
#include "tests/unit/support/draw.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define CODE_START UINT64_C(0x7f0000001000)

/* What a process reads is the mirror of the gatherer's own. */
static struct rule_cache *cache;
static struct rule_writer writer;

static int set_up(void **state)
{
    (void)state;
    cache = pages_allocate(sizeof *cache);
    writer = (struct rule_writer){.cache = pages_allocate(sizeof *cache), .mirror = cache};
    return cache && writer.cache ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    pages_free(cache, sizeof *cache);
    pages_free(writer.cache, sizeof *cache);
    return 0;
}

static void teach(uint64_t start, uint64_t limit, int32_t frame_offset)
{
    const struct rule rule = {
        .kind = RULE_FRAME, .base = REGISTER_SP, .frame_offset = frame_offset, .return_offset = -8};
    rule_cache_add(&writer, start, limit, &rule);
}

/* 0 for an address with no rule. */
static int32_t offset_at(uint64_t address)
{
    const struct rule *const rule = rule_cache_find(cache, address);
    return rule->kind == RULE_FRAME ? rule->frame_offset : 0;
}

static void every_byte_has_the_last_rule_taught_for_it(void **state)
{
    (void)state;
    enum { CODE_BYTES = 64 * PIECE_BYTES, RANGE_BYTES = 3 * PIECE_BYTES };
    static int32_t expected[CODE_BYTES + RANGE_BYTES];
    uint64_t seed = 4;
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 10; i++) {
            const uint32_t start = draw(&seed, CODE_BYTES), size = draw(&seed, RANGE_BYTES);
            const int32_t offset = i % 5 == 4 ? 0 : 8 * (1 + (int32_t)draw(&seed, 100));
            if (offset == 0)
                rule_cache_forget(&writer, CODE_START + start, CODE_START + start + size);
            else
                teach(CODE_START + start, CODE_START + start + size, offset);
            for (uint32_t at = start; at < start + size; at++)
                expected[at] = offset;
        }
        for (size_t at = 0; at < COUNT_OF(expected); at++)
            assert_int_equal(offset_at(CODE_START + at), expected[at]);
    }
    assert_int_equal(offset_at(0), 0);
    assert_int_equal(offset_at(UINT64_MAX), 0);
    assert_int_equal(cache->version % 2, 0);
}

static void too_many_kinds_of_frame_are_unknown(void **state)
{
    (void)state;
    for (int32_t i = 1; i < RULES_MAX + 100; i++)
        teach(CODE_START + (uint64_t)i, CODE_START + (uint64_t)i + 1, i);
    for (int32_t i = 1; i < RULES_MAX + 100; i++)
        assert_int_equal(offset_at(CODE_START + (uint64_t)i), i < RULES_MAX ? i : 0);
}

static void vast_range_does_not_push_out_the_rest(void **state)
{
    (void)state;
    teach(CODE_START - 1, CODE_START, 8);
    teach(CODE_START, CODE_START + (UINT64_C(1) << 32), 16);
    assert_int_equal(offset_at(CODE_START - 1), 8);
    assert_int_equal(offset_at(CODE_START), 16);
}

static void generated_ranges_include_their_start_and_not_their_limit(void **state)
{
    (void)state;
    uint64_t bounds[2 * GENERATED_RANGES_MAX];
    for (size_t i = 0; i < COUNT_OF(bounds); i++)
        bounds[i] = CODE_START + i * 4096;
    rule_cache_set_generated(&writer, bounds, GENERATED_RANGES_MAX);
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        assert_int_equal(rule_cache_is_generated(cache, bounds[i]), i % 2 == 0);
        assert_int_equal(rule_cache_is_generated(cache, bounds[i] - 1), i % 2 == 1);
    }
    rule_cache_set_generated(&writer, bounds, 0);
    assert_false(rule_cache_is_generated(cache, CODE_START));
}

enum { PIECES_TAUGHT = PIECES_MAX + 1100, READERS = 2, RECENT_PIECES = 64, KINDS = 4001 };

enum { READS_PER_NAP = 64 }; /* spinning would starve the writer under TSan */

/* Relaxed, so that they lend the cache no ordering that it lacks. */
static _Atomic uint32_t pieces_taught;
static _Atomic uint32_t hits;
static _Atomic uint32_t wrong_hits;

static int32_t offset_for(uint64_t piece)
{
    return 8 * (1 + (int32_t)(piece % KINDS));
}

/* Reads as the walker does: what it finds counts only if it saw one even version throughout. */
static void *read_recent(void *unused)
{
    uint64_t seed = 5;
    for (uint32_t taught;
         (taught = atomic_load_explicit(&pieces_taught, memory_order_relaxed)) < PIECES_TAUGHT;) {
        const uint64_t piece = taught - draw(&seed, MINIMUM(taught, (uint32_t)RECENT_PIECES) + 1);
        const uint32_t version = atomic_load_explicit(&cache->version, memory_order_acquire);
        const int32_t offset = offset_at(CODE_START + piece * PIECE_BYTES);
        if (offset != 0 && version % 2 == 0 &&
            atomic_load_explicit(&cache->version, memory_order_relaxed) == version)
            atomic_fetch_add_explicit(offset == offset_for(piece) ? &hits : &wrong_hits, 1,
                                      memory_order_relaxed);
        if (draw(&seed, READS_PER_NAP) == 0)
            usleep(1);
    }
    return unused;
}

static void await_hit(void)
{
    const uint32_t before = atomic_load_explicit(&hits, memory_order_relaxed);
    while (atomic_load_explicit(&hits, memory_order_relaxed) == before &&
           atomic_load_explicit(&wrong_hits, memory_order_relaxed) == 0)
        sched_yield();
}

static void readers_never_see_a_wrong_rule_while_the_cache_turns_over(void **state)
{
    (void)state;
    pthread_t readers[READERS];
    for (size_t i = 0; i < READERS; i++)
        assert_int_equal(pthread_create(&readers[i], NULL, read_recent, NULL), 0);
    for (uint32_t piece = 0; piece < PIECES_TAUGHT; piece++) {
        const uint64_t address = CODE_START + (uint64_t)piece * PIECE_BYTES;
        teach(address, address + 1, offset_for(piece));
        if (piece % 1000 == 0 && offset_at(address) != 0)
            await_hit();
        atomic_store_explicit(&pieces_taught, piece + 1, memory_order_relaxed);
    }
    for (size_t i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    assert_int_equal(wrong_hits, 0);
    assert_true(hits > 0);
    assert_int_equal(offset_at(CODE_START), 0);
    assert_true(cache->version >= 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_byte_has_the_last_rule_taught_for_it, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(too_many_kinds_of_frame_are_unknown, set_up, tear_down),
        cmocka_unit_test_setup_teardown(vast_range_does_not_push_out_the_rest, set_up, tear_down),
        cmocka_unit_test_setup_teardown(generated_ranges_include_their_start_and_not_their_limit,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(readers_never_see_a_wrong_rule_while_the_cache_turns_over,
                                        set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
