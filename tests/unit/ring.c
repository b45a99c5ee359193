/* The ring gives back every record whole and in order, alone and between two threads. */
#include "collector/channel/ring.h"

#include "tests/unit/support/draw.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { CAPACITY = 256, RECORD_WORDS_MAX = 40, RECORDS = 50000 };

static uint64_t words[CAPACITY];
static struct ring_positions positions;

/* Its counters are about to wrap. */
static struct ring empty_ring(void)
{
    const uint32_t start = UINT32_MAX - 1000;
    positions = (struct ring_positions){start, start};
    return (struct ring){&positions, words, CAPACITY};
}

static uint32_t length_of(uint64_t number)
{
    return 1 + draw(&number, RECORD_WORDS_MAX);
}

static bool produce(struct ring *ring, uint64_t number, uint32_t spare_words)
{
    const uint32_t length = length_of(number);
    uint64_t *const record = ring_reserve(ring, length + spare_words);
    if (!record)
        return false;
    for (uint32_t i = 0; i < length + spare_words; i++)
        record[i] = i < length ? number << 8 | i : RING_WRAP;
    ring_commit(ring, length);
    return true;
}

static bool consume(struct ring *ring, uint64_t number)
{
    uint64_t record[RECORD_WORDS_MAX];
    const int length = ring_take(ring, record, RECORD_WORDS_MAX);
    if (length == 0)
        return false;
    assert_int_equal(length, length_of(number));
    for (uint32_t i = 0; i < length_of(number); i++)
        assert_int_equal(record[i], number << 8 | i);
    return true;
}

static void records_keep_their_order_and_room_is_exact(void **state)
{
    (void)state;
    struct ring ring = empty_ring();
    uint64_t seed = 1, produced = 0, consumed = 0, refused = 0;
    while (consumed < RECORDS) {
        if (draw(&seed, 2)) {
            const uint32_t spare_words = draw(&seed, 8);
            const bool fits = length_of(produced) + spare_words <= ring_room(&ring);
            assert_int_equal(produce(&ring, produced, spare_words), fits);
            produced += fits;
            refused += !fits;
        } else {
            assert_int_equal(consume(&ring, consumed), consumed < produced);
            consumed += consumed < produced;
        }
    }
    assert_true(refused > 0);
}

static void empty_ring_takes_nearly_half_its_size_at_any_position(void **state)
{
    (void)state;
    for (uint32_t position = 0; position < CAPACITY; position++) {
        uint64_t copy[CAPACITY];
        positions = (struct ring_positions){position, position};
        struct ring ring = {&positions, words, CAPACITY};
        const uint32_t room = ring_room(&ring);
        assert_in_range(room, CAPACITY / 2 - 1, CAPACITY - 1);
        assert_null(ring_reserve(&ring, room + 1));
        const uint64_t *const record = ring_reserve(&ring, room);
        assert_true(record > words && record + room <= words + CAPACITY);
        assert_int_equal(ring_take(&ring, copy, CAPACITY), 0);
        ring_commit(&ring, room);
        assert_int_equal(ring_take(&ring, copy, CAPACITY), room);
        ring_reset(&ring);
        assert_true(ring_is_empty(&ring));
        assert_int_equal(ring_room(&ring), CAPACITY - 1);
    }
}

static void *produce_all(void *ring)
{
    for (uint64_t number = 0; number < RECORDS / 10; number++)
        while (!produce(ring, number, number % 3))
            sched_yield();
    return NULL;
}

/* The records are plain memory, so only the ring's own ordering keeps TSan quiet. */
static void records_cross_between_threads(void **state)
{
    (void)state;
    struct ring ring = empty_ring();
    pthread_t producer;
    assert_int_equal(pthread_create(&producer, NULL, produce_all, &ring), 0);
    for (uint64_t number = 0; number < RECORDS / 10; number++)
        while (!consume(&ring, number))
            sched_yield();
    pthread_join(producer, NULL);
    assert_true(ring_is_empty(&ring));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_keep_their_order_and_room_is_exact),
        cmocka_unit_test(empty_ring_takes_nearly_half_its_size_at_any_position),
        cmocka_unit_test(records_cross_between_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
