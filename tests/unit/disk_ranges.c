/* Whatever the range, a store gives the sums of what was put in it: from chunks, from roll-ups,
 * across restarts, and from the store of format 1 in tests/stores/.
 *
 * With a folder as its argument, it writes such a store there. */
#include "collector/base/clock.h"
#include "daemon/disk/database.h"
#include "tests/unit/support/made_up_news.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

/* The committed store was made from these and from `invent`, so they must not change. */
enum {
    START = 1700000000,
    RUNS = 3,
    RUN_SECONDS = 9000,
    GAP_SECONDS = 100,
    NEWS_SECONDS = 200,
    ENTRIES_IN_NEWS = 6,
    END = START + RUNS * (RUN_SECONDS + GAP_SECONDS),
    RANGES = 150,
    WEEK = 7 * 86400,
};

static const char *const functions[] = {"parse", "render", "wait_for_lock"};
static const enum run_ending endings[RUNS] = {RUN_EXITED, RUN_OUT_OF_MEMORY, RUN_LEFT};

/* Each of its seconds has `each` of the first value and twice that of the second. */
static struct fact {
    enum series series;
    const char *function;
    int run;
    int64_t second, seconds, each;
} facts[RUNS * RUN_SECONDS / NEWS_SECONDS * ENTRIES_IN_NEWS];

static uint64_t seed;

static int64_t draw(int64_t limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(seed >> 33) % limit;
}

static int64_t run_start(int run)
{
    return START + run * (RUN_SECONDS + GAP_SECONDS);
}

static void invent(void)
{
    seed = 1;
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        const int64_t elapsed = (int64_t)i / ENTRIES_IN_NEWS * NEWS_SECONDS;
        struct fact fact = {
            .series = draw(SERIES_LIVE + 1), .run = (int)(elapsed / RUN_SECONDS), .seconds = 1};
        fact.function = functions[draw(COUNT_OF(functions))];
        fact.each = 1 + draw(1000);
        const int64_t last = elapsed % RUN_SECONDS + 1 + draw(NEWS_SECONDS - 1);
        /* Some waits began long before the chunk in which they end. */
        if (fact.series == SERIES_BLOCK)
            fact.seconds += draw(last);
        fact.second = run_start(fact.run) + last + 1 - fact.seconds;
        facts[i] = fact;
    }
}

/* The last writer is not closed, so its last chunk stays in parts, as after a crash. */
static struct disk_writer *write_facts(struct disk *disk)
{
    struct disk_writer *writer = NULL;
    for (size_t i = 0; i < COUNT_OF(facts); i += ENTRIES_IN_NEWS) {
        const int64_t elapsed = (int64_t)i / ENTRIES_IN_NEWS * NEWS_SECONDS % RUN_SECONDS;
        const int run = facts[i].run;
        const int64_t since = run_start(run) + elapsed;
        if (elapsed == 0) {
            disk_writer_close(writer, endings[MAXIMUM(run - 1, 0)], 7);
            writer = disk_writer_new(disk, 0, "example", run);
        }
        CLEANUP(chunk_free) struct chunk news = {0};
        made_up_state(&news, since, since + NEWS_SECONDS, 0, elapsed == 0);
        if (since == START + 10 * NEWS_SECONDS)
            chunk_sum_comment(&news, PROFILE_CPU, "a thread has no timer", since, 1);
        made_up_entry(&news, SERIES_RESIDENT, NULL, since, NEWS_SECONDS, since, 0);
        for (const struct fact *fact = &facts[i]; fact < &facts[i + ENTRIES_IN_NEWS]; fact++)
            made_up_entry(&news, fact->series, fact->function, fact->second, fact->seconds,
                          fact->each * fact->seconds, 2 * fact->each * fact->seconds);
        assert_int_equal(disk_writer_add(writer, &news), 0);
    }
    return writer;
}

static int64_t sum(enum series series, const char *function, int run, int64_t from, int64_t to)
{
    int64_t total = 0;
    for (const struct fact *fact = facts; fact < facts + COUNT_OF(facts); fact++)
        if (fact->series == series && (!function || fact->function == function) &&
            (run < 0 || fact->run == run))
            total +=
                fact->each *
                MAXIMUM(MINIMUM(to, fact->second + fact->seconds) - MAXIMUM(from, fact->second), 0);
    return total;
}

static int run_at(int64_t second)
{
    return (int)((second - 1 - START) / (RUN_SECONDS + GAP_SECONDS));
}

static bool is_running(int64_t second)
{
    return second > START && second <= run_start(run_at(second)) + RUN_SECONDS;
}

static int64_t live_at(const char *function, int64_t second)
{
    return sum(SERIES_LIVE, function, run_at(second), 0, second);
}

static int read_range(struct disk *disk, enum profile_kind kind, int64_t from, int64_t to,
                      struct chunk *chunk)
{
    struct stored_service service;
    struct reason why;
    assert_int_equal(disk_find_service(disk, 0, "example", &service, &why), 0);
    const struct profile_query query = {kind, .from_unix_ns = from * SECOND_NS,
                                        .to_unix_ns = to * SECOND_NS};
    return disk_read_profile(disk, &service, &query, chunk, &why);
}

static void check_range(struct disk *disk, int64_t from, int64_t to)
{
    static const enum profile_kind kinds[] = {
        [SERIES_CPU] = PROFILE_CPU,        [SERIES_WALL] = PROFILE_WALL,
        [SERIES_ALLOCATED] = PROFILE_HEAP, [SERIES_MUTEX] = PROFILE_MUTEX,
        [SERIES_BLOCK] = PROFILE_BLOCK,    [SERIES_THREADCREATE] = PROFILE_THREADCREATE};
    const enum series series = draw(2)   ? SERIES_BLOCK
                               : draw(2) ? SERIES_ALLOCATED
                                         : draw(COUNT_OF(kinds));
    CLEANUP(chunk_free) struct chunk chunk = {0};
    const int error = read_range(disk, kinds[series], from, to, &chunk);
    if (error == -ERANGE && !is_running(from) && !is_running(to) && to - from < GAP_SECONDS)
        return;
    assert_int_equal(error, 0);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        const char *const function = functions[i];
        assert_int_equal(made_up_total(&chunk, series, function, 0),
                         sum(series, function, -1, from, to));
        assert_int_equal(made_up_total(&chunk, series, function, 1),
                         2 * sum(series, function, -1, from, to));
        if (series == SERIES_ALLOCATED)
            assert_int_equal(made_up_total(&chunk, SERIES_LIVE, function, 0),
                             live_at(function, to) -
                                 (is_running(from) ? live_at(function, from) : 0));
    }
    const bool has_gap =
        run_at(from + 1) != run_at(to - 2) && is_running(to - 2) && is_running(from + 2);
    assert_true(!has_gap || made_up_has_comment(&chunk, "only part of the window"));
}

static void check_moment(struct disk *disk, int64_t second)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    assert_int_equal(read_range(disk, PROFILE_HEAP, 0, second, &chunk), 0);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        assert_int_equal(made_up_total(&chunk, SERIES_LIVE, functions[i], 1),
                         2 * live_at(functions[i], second));
        assert_int_equal(made_up_total(&chunk, SERIES_ALLOCATED, functions[i], 0),
                         sum(SERIES_ALLOCATED, functions[i], run_at(second), 0, second));
    }
}

static void check_timeline(struct disk *disk, int64_t from, int64_t to, int64_t step)
{
    struct stored_service service;
    struct reason why;
    CLEANUP(timeline_free) struct timeline timeline = {0};
    const struct timeline_query query = {from * SECOND_NS, to * SECOND_NS, step * SECOND_NS};
    assert_int_equal(disk_find_service(disk, 0, "example", &service, &why), 0);
    assert_int_equal(disk_read_timeline(disk, &service, &query, &timeline, &why), 0);
    assert_int_equal(timeline.step_ns, step * SECOND_NS);
    assert_int_equal(timeline.start_unix_ns, from * SECOND_NS);
    assert_int_equal(BUFFER_COUNT(&timeline.points, struct timeline_point), (to - from) / step);
    const struct timeline_point *point = timeline.points.data;
    for (int64_t second = from; second < to; second += step, point++) {
        assert_int_equal(point->cpu_ns, sum(SERIES_CPU, NULL, -1, second, second + step));
        assert_int_equal(point->waiting_ns, sum(SERIES_WALL, NULL, -1, second, second + step));
        const int64_t last = second + step - 1;
        if (is_running(last + 1))
            assert_int_equal(point->memory_bytes,
                             last - (last - run_start(run_at(last + 1))) % NEWS_SECONDS);
    }
    const struct run *const runs = timeline.runs.data;
    assert_int_equal(BUFFER_COUNT(&timeline.runs, struct run), run_at(to) - run_at(from) + 1);
    assert_int_equal(runs[0].ending, endings[run_at(from)]);
    assert_int_equal(runs[0].start_unix_ns, run_start(run_at(from)) * SECOND_NS);
    assert_int_equal(runs[0].pid, MADE_UP_PID);
    assert_string_equal(runs[0].command, "example --flag");
    assert_string_equal(runs[0].build_id, "0123456789abcdef");
}

static void check_everything(struct disk *disk)
{
    seed = 2;
    for (int i = 0; i < RANGES; i++) {
        const int64_t from = START + draw(END - GAP_SECONDS - START - 1);
        check_range(disk, from, from + 1 + draw(MINIMUM(END - from, i % 2 ? END : 700)));
        check_moment(disk, from + 1);
    }
    check_timeline(disk, START + 8700, START + 9300, 1);
    check_timeline(disk, START + 40, START + 40 + 200 * 120, 120);

    CLEANUP(chunk_free) struct chunk all = {0};
    CLEANUP(chunk_free) struct chunk later = {0};
    CLEANUP(chunk_free) struct chunk none = {0};
    assert_int_equal(read_range(disk, PROFILE_CPU, START, END, &all), 0);
    assert_true(made_up_has_comment(&all, "a thread has no timer"));
    assert_int_equal(
        read_range(disk, PROFILE_CPU, START + 11 * NEWS_SECONDS, START + RUN_SECONDS, &later), 0);
    assert_false(made_up_has_comment(&later, ""));
    assert_int_equal(read_range(disk, PROFILE_CPU, START - 100, START - 10, &none), -ERANGE);
}

static void every_range_of_a_new_store(void **state)
{
    (void)state;
    struct made_up_store store;
    made_up_store_open(&store, 1 << 30, WEEK);
    struct disk_writer *const writer = write_facts(store.disk);
    database_begin(store.disk, false);
    assert_int_equal(database_run(store.disk, "SELECT max(level) FROM chunks"), 2);
    assert_int_equal(database_end(store.disk, NULL), 0);
    check_everything(store.disk);
    disk_writer_close(writer, RUN_LEFT, 0);
    assert_string_equal(store.said, "");
    made_up_store_remove(&store);
}

static void every_range_of_a_store_of_format_1(void **state)
{
    (void)state;
    struct made_up_store store;
    struct disk *reader;
    struct reason why;
    char command[256];
    made_up_store_open(&store, 1 << 30, WEEK);
    (void)snprintf(command, sizeof command, "cp tests/stores/version-1/profiles.db %s",
                   store.directory);
    assert_int_equal(system(command), 0);
    assert_int_equal(disk_open(store.directory, &reader, &why), 0);
    check_everything(reader);
    disk_close(reader);
    made_up_store_remove(&store);
}

int main(int count, char **arguments)
{
    invent();
    if (count > 1) {
        struct disk *const disk =
            disk_new(&(struct disk_config){arguments[1], 1 << 30, .history_ns = WEEK * SECOND_NS});
        write_facts(disk);
        database_disconnect(disk);
        _exit(0);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_range_of_a_new_store),
                                       cmocka_unit_test(every_range_of_a_store_of_format_1)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
