/* Every second that the history says it holds, it holds exactly. */
#include "collector/store/history.h"

#include "collector/base/clock.h"
#include "tests/unit/support/draw.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define OPENED_NS (5000 * SECOND_NS + 123)
#define UNIX_FRACTION_NS (250 * MILLISECOND_NS)
#define ORIGIN_NS (OPENED_NS - UNIX_FRACTION_NS)

enum { SECONDS = 200, CPU_ENTRIES = 1 << 20 };

/* For each second: its CPU time, and that weighted by node. */
struct sums {
    int64_t cpu_ns[SECONDS];
    int64_t by_node[SECONDS];
};

static struct history opened(int64_t length_seconds)
{
    struct history history;
    history_open(&history, length_seconds * SECOND_NS, OPENED_NS,
                 1700000000 * SECOND_NS + UNIX_FRACTION_NS);
    return history;
}

static void add(struct history *history, struct sums *sums, uint32_t node, int64_t since_origin_ns,
                int64_t cpu_ns)
{
    history_add(history,
                (struct history_entry){node, history_second(history, ORIGIN_NS + since_origin_ns),
                                       .values = {cpu_ns}});
    sums->cpu_ns[since_origin_ns / SECOND_NS] += cpu_ns;
    sums->by_node[since_origin_ns / SECOND_NS] += cpu_ns * node;
}

static void assert_held_exactly(const struct history *history, const struct sums *expected)
{
    struct sums held = {0};
    for (size_t i = 0; i < history_count(history, SERIES_CPU); i++) {
        const struct history_entry entry = history_entry(history, SERIES_CPU, i);
        held.cpu_ns[entry.second] += entry.values[0];
        held.by_node[entry.second] += entry.values[0] * entry.node;
    }
    for (uint32_t second = history->tracks[SERIES_CPU].first_second; second < SECONDS; second++) {
        assert_int_equal(held.cpu_ns[second], expected->cpu_ns[second]);
        assert_int_equal(held.by_node[second], expected->by_node[second]);
    }
}

static void buckets_begin_where_unix_seconds_do(void **state)
{
    (void)state;
    const struct history history = opened(60);
    assert_int_equal(history_start_ns(&history, SERIES_CPU), OPENED_NS);
    assert_int_equal(history_second(&history, 0), 0);
    assert_int_equal(history_second(&history, ORIGIN_NS + SECOND_NS - 1), 0);
    assert_int_equal(history_second(&history, ORIGIN_NS + SECOND_NS), 1);
    assert_int_equal(history_time_ns(&history, 86400), ORIGIN_NS + 86400 * SECOND_NS);
}

static void late_samples_land_in_their_second_while_old_ones_expire(void **state)
{
    (void)state;
    enum { LENGTH = 32, NODES = 20, LATE_MS = 3000 };
    struct history history = opened(LENGTH);
    struct sums sums = {0};
    uint64_t seed = 3;
    for (int64_t second = LATE_MS / 1000; second < SECONDS; second++) {
        for (int i = 0; i < 200; i++)
            add(&history, &sums, draw(&seed, NODES),
                second * SECOND_NS - draw(&seed, LATE_MS) * MILLISECOND_NS, 1 + draw(&seed, 1000));
        history_expire(&history, ORIGIN_NS + second * SECOND_NS);
        assert_int_equal(history.tracks[SERIES_CPU].first_second, MAXIMUM(second - LENGTH, 0));
        assert_held_exactly(&history, &sums);
        assert_true(history_count(&history, SERIES_CPU) < (size_t)2 * LENGTH * NODES);
    }
    assert_true(history_expire(&history, ORIGIN_NS + 2 * SECOND_NS * SECONDS));
    assert_int_equal(history_count(&history, SERIES_CPU), 0);
    history_free(&history);
}

static void cap_gives_up_the_oldest_seconds_whole(void **state)
{
    (void)state;
    const uint32_t per_second = CPU_ENTRIES / (SECONDS - 20);
    struct history history = opened(SECONDS);
    struct sums sums = {0};
    for (int64_t second = 0; second < SECONDS; second++) {
        for (uint32_t node = 1; node <= per_second; node++)
            add(&history, &sums, node, second * SECOND_NS, 1000);
        assert_true(history.tracks[SERIES_CPU].entries.size <= HISTORY_TIME_BYTES_MAX);
    }
    assert_in_range(history.tracks[SERIES_CPU].first_second, 1, SECONDS / 2);
    assert_int_equal(history_start_ns(&history, SERIES_CPU),
                     ORIGIN_NS + history.tracks[SERIES_CPU].first_second * SECOND_NS);
    assert_held_exactly(&history, &sums);
    history_free(&history);
}

static void shed_second_takes_no_more_samples(void **state)
{
    (void)state;
    struct history history = opened(60);
    assert_false(history_shed(&history, SERIES_CPU));
    history_add(&history, (struct history_entry){1, .values = {10}});
    assert_true(history_shed(&history, SERIES_CPU));
    history_add(&history, (struct history_entry){1, .values = {10}});
    assert_int_equal(history_count(&history, SERIES_CPU), 0);
    assert_int_equal(history_start_ns(&history, SERIES_CPU), ORIGIN_NS + SECOND_NS);
    history_free(&history);
}

static void no_length_keeps_nothing(void **state)
{
    (void)state;
    struct history history = opened(0);
    history_add(&history, (struct history_entry){1, .values = {10}});
    assert_int_equal(history.tracks[SERIES_CPU].entries.capacity + history.recent.capacity, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buckets_begin_where_unix_seconds_do),
        cmocka_unit_test(late_samples_land_in_their_second_while_old_ones_expire),
        cmocka_unit_test(cap_gives_up_the_oldest_seconds_whole),
        cmocka_unit_test(shed_second_takes_no_more_samples),
        cmocka_unit_test(no_length_keeps_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
