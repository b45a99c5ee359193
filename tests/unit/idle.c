/* The seconds that the daemon repeats for a silent service, and the news that follows them. */
#include "daemon/serve/idle.h"

#include "collector/base/clock.h"
#include "tests/unit/support/made_up_news.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { START = 1700000000, MEMORY = 4096 };

/* Ten seconds, of which the waits of the last one and a half have yet to be told. */
static void hear(struct idle *idle, bool is_idle)
{
    CLEANUP(chunk_free) struct chunk news = {0};
    made_up_entry(&news, SERIES_WALL, "wait", START, 8, 8 * SECOND_NS, 0);
    made_up_entry(&news, SERIES_WALL, "wait", START + 8, 1, SECOND_NS / 2, 0);
    made_up_entry(&news, SERIES_RESIDENT, NULL, START, 9, MEMORY, 0);
    made_up_state(&news, START, START + 10, 0, true);
    ((struct chunk_state *)news.rows[CHUNK_STATES].data)->is_idle = is_idle;
    idle_take_news(idle, &news, 0);
}

static int64_t seconds_with_memory(const struct chunk *chunk)
{
    int64_t seconds = 0;
    FOR_EACH_CHUNK_ENTRY (entry, chunk) {
        if (chunk_site_of(chunk, entry)->series != SERIES_RESIDENT)
            continue;
        assert_int_equal(entry->values[0], MEMORY);
        seconds += entry->seconds;
    }
    return seconds;
}

static void busy_service_is_not_spoken_for(void **state)
{
    (void)state;
    CLEANUP(idle_free) struct idle idle = {0};
    CLEANUP(chunk_free) struct chunk chunk = {0};
    assert_false(idle_repeat(&idle, 60 * SECOND_NS, &chunk));
    hear(&idle, false);
    assert_false(idle_repeat(&idle, 60 * SECOND_NS, &chunk));
}

static void each_second_is_filled_once(void **state)
{
    (void)state;
    CLEANUP(idle_free) struct idle idle = {0};
    CLEANUP(chunk_free) struct chunk first = {0}, second = {0};
    hear(&idle, true);
    assert_true(idle_repeat(&idle, SECOND_NS, &first));
    assert_int_equal(made_up_total(&first, SERIES_WALL, "wait", 0), 5 * SECOND_NS / 2);
    assert_int_equal(seconds_with_memory(&first), 2);
    assert_false(chunk_state(&first)->restates_live);
    assert_false(idle_repeat(&idle, 3 * SECOND_NS / 2, &second));
    assert_true(idle_repeat(&idle, 101 * SECOND_NS, &second));
    assert_int_equal(made_up_total(&second, SERIES_WALL, "wait", 0), 100 * SECOND_NS);
    assert_int_equal(seconds_with_memory(&second), 100);
    assert_int_equal(chunk_state(&second)->since_ms, chunk_state(&first)->until_ms);
}

static void second_that_is_told_in_part_is_no_model(void **state)
{
    (void)state;
    CLEANUP(idle_free) struct idle idle = {0};
    CLEANUP(chunk_free) struct chunk news = {0}, repeated = {0};
    made_up_entry(&news, SERIES_WALL, "wait", START, 7, 7 * SECOND_NS, 0);
    made_up_entry(&news, SERIES_WALL, "wait", START + 7, 1, SECOND_NS / 4, 0);
    made_up_state(&news, START, START + 10, 0, true);
    ((struct chunk_state *)news.rows[CHUNK_STATES].data)->is_idle = true;
    idle_take_news(&idle, &news, 0);
    assert_true(idle_repeat(&idle, 90 * SECOND_NS, &repeated));
    assert_int_equal(made_up_total(&news, SERIES_WALL, "wait", 0) +
                         made_up_total(&repeated, SERIES_WALL, "wait", 0),
                     100 * SECOND_NS);
}

static void later_news_is_cut_whatever_the_clock_did(void **state)
{
    (void)state;
    for (int64_t step = -3600; step <= 3600; step += 3600) {
        CLEANUP(idle_free) struct idle idle = {0};
        CLEANUP(chunk_free) struct chunk repeated = {0}, news = {0};
        hear(&idle, true);
        assert_true(idle_repeat(&idle, 20 * SECOND_NS, &repeated));
        const int64_t start = START + step;
        made_up_entry(&news, SERIES_WALL, "wait", start + 9, 23, 23 * SECOND_NS, 0);
        made_up_entry(&news, SERIES_BLOCK, "wait", start, 32, 1, 32 * SECOND_NS);
        made_up_entry(&news, SERIES_RESIDENT, NULL, start + 9, 23, MEMORY, 0);
        made_up_state(&news, start + 10, start + 32, step * 1000, false);
        idle_take_news(&idle, &news, 22 * SECOND_NS);
        assert_int_equal(made_up_total(&news, SERIES_WALL, "wait", 0), 2 * SECOND_NS);
        assert_int_equal(made_up_total(&news, SERIES_BLOCK, "wait", 1), 32 * SECOND_NS);
        assert_int_equal(seconds_with_memory(&news), 2);
        assert_int_equal(chunk_state(&news)->since_ms, (start + 30) * 1000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(busy_service_is_not_spoken_for),
        cmocka_unit_test(each_second_is_filled_once),
        cmocka_unit_test(second_that_is_told_in_part_is_no_model),
        cmocka_unit_test(later_news_is_cut_whatever_the_clock_did),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
