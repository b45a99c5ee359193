/* A store's caps, and what a clock step, damage or a second writer does to it. */
#include "collector/base/clock.h"
#include "daemon/disk/locks.h"
#include "daemon/disk/repair.h"
#include "tests/unit/support/made_up_news.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { START = 1700000000, DAY = 86400, LARGE = 1 << 30, SMALL = 256 << 10 };

static int64_t elapsed, clock_step;  /* seconds */
static int64_t work_ns, ns_per_look; /* of the monotonic clock, to make work seem slow */
static struct made_up_store store;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    *time =
        (struct timespec){.tv_sec = elapsed + (clock == CLOCK_REALTIME ? START + clock_step : 100)};
    if (clock == CLOCK_MONOTONIC) {
        work_ns += ns_per_look;
        time->tv_sec += work_ns / SECOND_NS;
        time->tv_nsec = work_ns % SECOND_NS;
    }
    return 0;
}

static int begin(void **state)
{
    (void)state;
    elapsed = clock_step = work_ns = ns_per_look = 0;
    made_up_store_open(&store, LARGE, DAY);
    return 0;
}

static int end(void **state)
{
    (void)state;
    made_up_store_remove(&store);
    return 0;
}

/* Each second has 1 of `steady`. The other functions never come again, and so take room. */
static int record(struct disk_writer *writer, int64_t seconds, int other_functions)
{
    static uint64_t counter;
    CLEANUP(chunk_free) struct chunk news = {0};
    const int64_t since = START + clock_step + elapsed;
    made_up_state(&news, since, since + seconds, clock_step * 1000, false);
    made_up_entry(&news, SERIES_CPU, "steady", since, seconds, seconds, 0);
    for (int i = 0; i < other_functions; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "%016llx", (unsigned long long)hash_word(++counter));
        made_up_entry(&news, SERIES_CPU, name, since, 1, 1, 0);
    }
    elapsed += seconds;
    return disk_writer_add(writer, &news);
}

static void record_run(uid_t user, int pieces, int64_t seconds, int other_functions)
{
    struct disk_writer *const writer = disk_writer_new(store.disk, user, "example", elapsed);
    for (int i = 0; i < pieces; i++)
        assert_int_equal(record(writer, seconds, other_functions), 0);
    disk_writer_close(writer, RUN_EXITED, 0);
}

/* The seconds that are held from `since` on. With `comment`, the profile must have that one. */
static int64_t held(uid_t user, int64_t since, const char *comment)
{
    struct stored_service service;
    struct reason why;
    CLEANUP(chunk_free) struct chunk chunk = {0};
    const struct profile_query query = {PROFILE_CPU, .from_unix_ns = since * SECOND_NS,
                                        .to_unix_ns = INT64_MAX};
    assert_int_equal(disk_find_service(store.disk, user, "example", &service, &why), 0);
    assert_int_equal(disk_read_profile(store.disk, &service, &query, &chunk, &why), 0);
    assert_true(!comment || made_up_has_comment(&chunk, comment));
    return made_up_total(&chunk, SERIES_CPU, "steady", 0);
}

static void assert_said_once(const char *part)
{
    assert_non_null(strstr(store.said, part));
    assert_string_equal(strchr(store.said, '\n'), "\n");
    store.said[0] = '\0';
}

static void run_sql(const char *sql)
{
    database_begin(store.disk, true);
    database_run(store.disk, sql);
    assert_int_equal(database_end(store.disk, NULL), 0);
}

static void size_is_capped_and_the_oldest_goes(void **state)
{
    (void)state;
    made_up_store_reopen(&store, SMALL, DAY);
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 0);
    for (int i = 0; i < 300; i++) {
        assert_int_equal(record(writer, 10, 100), 0);
        assert_in_range(made_up_store_bytes(&store), 1, SMALL);
    }
    disk_writer_close(writer, RUN_EXITED, 0);
    const int64_t seconds = held(0, 1, NULL);
    assert_in_range(seconds, 200, 1500);
    assert_int_equal(held(0, START + elapsed - seconds, NULL), seconds);
}

static void smaller_cap_shrinks_the_files(void **state)
{
    (void)state;
    record_run(0, 60, 600, 500);
    assert_true(made_up_store_bytes(&store) > 2 * SMALL);
    made_up_store_reopen(&store, SMALL, DAY);
    record_run(0, 2, 1, 0);
    assert_in_range(made_up_store_bytes(&store), 1, SMALL);
}

static void recording_goes_on_while_a_large_store_shrinks(void **state)
{
    (void)state;
    record_run(0, 130, 600, 200);
    made_up_store_reopen(&store, SMALL, DAY);
    ns_per_look = 20 * MILLISECOND_NS;
    record_run(0, 150, 1, 0);
    assert_in_range(made_up_store_bytes(&store), 1, SMALL);
}

static void no_user_pushes_out_another(void **state)
{
    (void)state;
    made_up_store_reopen(&store, SMALL, DAY);
    record_run(1000, 5, 10, 100);
    record_run(1001, 200, 10, 100);
    assert_int_equal(held(1000, 1, NULL), 50);
    assert_true(held(1001, 1, NULL) < 2000);
}

static void no_user_pushes_out_another_with_minutes(void **state)
{
    (void)state;
    made_up_store_reopen(&store, SMALL, 90 * DAY);
    record_run(1000, 20, 10, 100);
    record_run(1001, 20, DAY / 2, 0);
    assert_int_equal(held(1000, 1, NULL), 200);
}

static void age_is_capped(void **state)
{
    (void)state;
    made_up_store_reopen(&store, LARGE, 800);
    record_run(0, 300, 10, 0);
    assert_in_range(held(0, 1, NULL), 800, 1000);
    elapsed += 2000;
    record_run(1000, 1, 1, 0);
    struct stored_service service;
    struct reason why;
    assert_int_equal(disk_find_service(store.disk, 0, "example", &service, &why), -ESRCH);
}

static void time_while_the_machine_is_down_counts(void **state)
{
    (void)state;
    record_run(0, 1, 100, 0);
    run_sql("UPDATE clock SET boot = boot / 2 + 1");
    made_up_store_reopen(&store, LARGE, DAY);
    clock_step = 2 * DAY;
    record_run(0, 1, 5, 0);
    assert_int_equal(held(0, 1, NULL), 5);
}

static void clock_step_loses_nothing(void **state)
{
    (void)state;
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 0);
    record(writer, 1000, 0);
    clock_step = 400 * DAY;
    record(writer, 1000, 0);
    assert_said_once("jumped ahead");
    clock_step = -1500;
    record(writer, 1000, 0);
    assert_said_once("jumped back");
    disk_writer_close(writer, RUN_EXITED, 0);
    assert_int_equal(held(0, 1, NULL), 3000);

    made_up_store_reopen(&store, LARGE, DAY);
    clock_step = 800 * DAY;
    record_run(0, 1, 1000, 0);
    assert_int_equal(held(0, 1, NULL), 4000);
}

static void read_profile(const struct profile_query *query, struct chunk *chunk)
{
    struct stored_service service;
    struct reason why;
    assert_int_equal(disk_find_service(store.disk, 0, "example", &service, &why), 0);
    assert_int_equal(disk_read_profile(store.disk, &service, query, chunk, &why), 0);
}

static void totals_of_a_run_span_a_step_back(void **state)
{
    (void)state;
    CLEANUP(chunk_free) struct chunk chunk = {0};
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 0);
    record(writer, 1800, 0);
    clock_step = -5400;
    record(writer, 600, 0);
    disk_writer_close(writer, RUN_EXITED, 0);
    read_profile(&(struct profile_query){.kind = PROFILE_CPU}, &chunk);
    assert_int_equal(made_up_total(&chunk, SERIES_CPU, "steady", 0), 2400);
    assert_true(made_up_has_comment(&chunk, "set back"));
    assert_false(made_up_has_comment(&chunk, "only part"));
}

static void lost_end_is_not_shown_as_the_last_moment(void **state)
{
    (void)state;
    CLEANUP(chunk_free) struct chunk chunk = {0};
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 0);
    record(writer, 100, 0);
    disk_writer_note_end(writer, (START + 400) * SECOND_NS);
    disk_writer_close(writer, RUN_OUT_OF_MEMORY, 0);
    read_profile(&(struct profile_query){PROFILE_CPU, .duration_ns = 30 * SECOND_NS}, &chunk);
    assert_int_equal(made_up_total(&chunk, SERIES_CPU, "steady", 0), 30);
    assert_true(
        made_up_has_comment(&chunk, "at 2023-11-14T22:20:00Z, but its last 300 s were not"));
}

static void heap_that_was_there_before_the_store_begins_is_no_growth(void **state)
{
    (void)state;
    CLEANUP(chunk_free) struct chunk news = {0};
    CLEANUP(chunk_free) struct chunk chunk = {0};
    made_up_store_reopen(&store, LARGE, 800);
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 0);
    made_up_state(&news, START, START + ++elapsed, 0, true);
    made_up_entry(&news, SERIES_LIVE, "cache", START, 1, 7, 7000);
    disk_writer_add(writer, &news);
    for (int i = 0; i < 30; i++)
        record(writer, 100, 0);
    disk_writer_close(writer, RUN_EXITED, 0);
    read_profile(&(struct profile_query){PROFILE_HEAP, .from_unix_ns = (START + 50) * SECOND_NS,
                                         .to_unix_ns = (START + elapsed) * SECOND_NS},
                 &chunk);
    assert_int_equal(made_up_total(&chunk, SERIES_LIVE, "cache", 0), 0);
    assert_true(made_up_has_comment(&chunk, "only part"));
}

static void comments_that_do_not_fit_are_told_of(void **state)
{
    (void)state;
    CLEANUP(chunk_free) struct chunk news = {0};
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 0);
    made_up_state(&news, START, START + ++elapsed, 0, true);
    for (int i = 0; i < 300; i++) {
        char text[32];
        (void)snprintf(text, sizeof text, "remark %d", i);
        chunk_sum_comment(&news, i < 299 ? PROFILE_WALL : PROFILE_CPU, text, START, 1);
    }
    disk_writer_add(writer, &news);
    for (int i = 0; i < 7; i++)
        record(writer, 600, 0);
    disk_writer_close(writer, RUN_EXITED, 0);
    held(0, 1, MORE_COMMENTS);
    CLEANUP(chunk_free) struct chunk chunk = {0};
    read_profile(&(struct profile_query){PROFILE_WALL, .from_unix_ns = START * SECOND_NS,
                                         .to_unix_ns = (START + 5) * SECOND_NS},
                 &chunk);
    assert_true(made_up_has_comment(&chunk, MORE_COMMENTS));
}

static void two_writers_of_one_run_store_it_once(void **state)
{
    (void)state;
    struct disk_writer *const first = disk_writer_new(store.disk, 0, "example", 1);
    struct disk_writer *const second = disk_writer_new(store.disk, 0, "example", 1);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(record(first, 10, 0), 0);
        elapsed -= 10;
        assert_int_equal(record(second, 10, 0), -EALREADY);
    }
    disk_writer_close(first, RUN_LEFT, 0);
    assert_int_equal(record(second, 10, 0), 0);
    disk_writer_close(second, RUN_EXITED, 0);
    assert_int_equal(held(0, 1, NULL), 40);
}

static void second_writer_waits_its_turn(void **state)
{
    (void)state;
    struct disk_writer *const first = disk_writer_new(store.disk, 0, "example", 1);
    struct disk_writer *const second = disk_writer_new(store.disk, 0, "example", 2);
    assert_int_equal(record(first, 10, 0), 0);
    assert_int_equal(record(second, 10, 0), -EALREADY);
    assert_int_equal(record(second, 10, 0), -EALREADY);
    assert_said_once("another pprofd");
    record_run(1000, 1, 10, 0);
    elapsed -= 10;
    disk_writer_close(first, RUN_EXITED, 0);
    assert_int_equal(record(second, 10, 0), 0);
    assert_said_once("again");
    disk_writer_close(second, RUN_EXITED, 0);
    assert_int_equal(held(0, 1, NULL), 40);
}

static void damaged_chunk_is_told_of(void **state)
{
    (void)state;
    record_run(0, 3, 600, 0);
    run_sql("UPDATE parts SET data = CAST(substr(data, 1, 20) || 'x' || substr(data, 22) AS BLOB) "
            "WHERE chunk = 2");
    assert_int_equal(held(0, 1, "damaged"), 1200);

    struct stored_service service;
    struct reason why;
    CLEANUP(timeline_free) struct timeline timeline = {0};
    const struct timeline_query all = {.from_unix_ns = 1};
    assert_int_equal(disk_find_service(store.disk, 0, "example", &service, &why), 0);
    assert_int_equal(disk_read_timeline(store.disk, &service, &all, &timeline, &why), 0);
    int64_t total = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&timeline.points, struct timeline_point); i++)
        total += ((const struct timeline_point *)timeline.points.data)[i].cpu_ns;
    assert_int_equal(total, 1800);
}

static void chunk_that_lacks_its_end_is_damaged(void **state)
{
    (void)state;
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 0);
    record(writer, 600, 0);
    record(writer, 10, 0);
    record(writer, 10, 0);
    run_sql("DELETE FROM parts WHERE id = (SELECT max(id) FROM parts)");
    assert_int_equal(held(0, 1, "damaged"), 600);
    disk_writer_close(writer, RUN_EXITED, 0);
}

static void repair_counts_nothing_twice(void **state)
{
    (void)state;
    record_run(0, 38, 600, 0);
    run_sql("DELETE FROM chunks WHERE id = (SELECT min(id) FROM chunks WHERE level = 1)");
    assert_true(repair_database(store.disk));
    assert_int_equal(held(0, 1, NULL), 38 * 600);
    made_up_store_reopen(&store, LARGE, DAY);
    elapsed += 3000;
    assert_false(repair_database(store.disk));
}

static void repair_keeps_chunks_whose_service_is_lost(void **state)
{
    (void)state;
    record_run(0, 2, 600, 0);
    run_sql("DELETE FROM services");
    run_sql("DELETE FROM runs");
    assert_true(repair_database(store.disk));
    run_sql("UPDATE services SET user = 0, name = 'example' WHERE name = 'salvaged-1'");
    assert_int_equal(held(0, 1, NULL), 1200);
}

static void no_writer_starts_during_a_repair(void **state)
{
    (void)state;
    record_run(0, 1, 10, 0);
    made_up_store_reopen(&store, LARGE, DAY);
    int lock = lock_for_repair(store.disk);
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 1);
    assert_int_equal(disk_writer_stored_until_ns(writer), (START + elapsed) * SECOND_NS);
    assert_int_equal(record(writer, 10, 0), -EBUSY);
    close_fd(&lock);
    assert_int_equal(record(writer, 10, 0), 0);
    disk_writer_close(writer, RUN_EXITED, 0);
    assert_int_equal(held(0, 1, NULL), 30);
}

static void damaged_roll_up_loses_nothing(void **state)
{
    (void)state;
    record_run(0, 7, 600, 0);
    run_sql("DELETE FROM parts WHERE chunk IN (SELECT id FROM chunks WHERE level > 0)");
    assert_int_equal(held(0, 1, NULL), 7 * 600);
}

static void overwrite(off_t offset)
{
    char path[128], noise[1024];
    memset(noise, 0x55, sizeof noise);
    (void)snprintf(path, sizeof path, "%s/profiles.db", store.directory);
    CLEANUP(close_fd) const int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, noise, sizeof noise, offset), sizeof noise);
}

static void damaged_database_is_set_aside_and_salvaged(void **state)
{
    (void)state;
    record_run(0, 4, 600, 10);
    database_begin(store.disk, false);
    const int64_t page = database_run(
        store.disk, "SELECT rootpage FROM sqlite_master WHERE name = 'chunks_by_parent'");
    database_end(store.disk, NULL);
    made_up_store_reopen(&store, LARGE, DAY);
    overwrite((page - 1) * 1024);
    record_run(0, 3, 10, 0);
    assert_said_once("profiles.db.damaged-");
    assert_int_equal(held(0, 1, NULL), 2430);
}

static void file_that_is_no_database_is_set_aside(void **state)
{
    (void)state;
    record_run(0, 1, 600, 0);
    made_up_store_reopen(&store, LARGE, DAY);
    overwrite(0);
    record_run(0, 3, 10, 0);
    assert_said_once("is damaged");
    assert_int_equal(held(0, 1, NULL), 30);
}

static void removed_store_is_made_again(void **state)
{
    (void)state;
    char command[128];
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 0);
    record(writer, 10, 0);
    (void)snprintf(command, sizeof command, "rm -r %s", store.directory);
    assert_int_equal(system(command), 0);
    assert_int_equal(record(writer, 10, 0), 0);
    disk_writer_close(writer, RUN_EXITED, 0);
    assert_int_equal(held(0, 1, NULL), 20);
}

static void newer_format_is_refused_and_left_alone(void **state)
{
    (void)state;
    struct disk *reader;
    struct reason why;
    record_run(0, 1, 10, 0);
    run_sql("PRAGMA user_version = 2");
    made_up_store_reopen(&store, LARGE, DAY);
    assert_int_equal(disk_open(store.directory, &reader, &why), -ENOTSUP);
    assert_non_null(strstr(why.text, "format version 2"));
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", 1);
    assert_int_equal(record(writer, 10, 0), -ENOTSUP);
    assert_int_equal(record(writer, 10, 0), -ENOTSUP);
    disk_writer_close(writer, RUN_EXITED, 0);
    assert_said_once("format version 2");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(size_is_capped_and_the_oldest_goes),
        TEST(smaller_cap_shrinks_the_files),
        TEST(recording_goes_on_while_a_large_store_shrinks),
        TEST(no_user_pushes_out_another),
        TEST(no_user_pushes_out_another_with_minutes),
        TEST(age_is_capped),
        TEST(time_while_the_machine_is_down_counts),
        TEST(clock_step_loses_nothing),
        TEST(totals_of_a_run_span_a_step_back),
        TEST(lost_end_is_not_shown_as_the_last_moment),
        TEST(heap_that_was_there_before_the_store_begins_is_no_growth),
        TEST(comments_that_do_not_fit_are_told_of),
        TEST(two_writers_of_one_run_store_it_once),
        TEST(second_writer_waits_its_turn),
        TEST(damaged_chunk_is_told_of),
        TEST(chunk_that_lacks_its_end_is_damaged),
        TEST(repair_counts_nothing_twice),
        TEST(repair_keeps_chunks_whose_service_is_lost),
        TEST(no_writer_starts_during_a_repair),
        TEST(damaged_roll_up_loses_nothing),
        TEST(damaged_database_is_set_aside_and_salvaged),
        TEST(file_that_is_no_database_is_set_aside),
        TEST(removed_store_is_made_again),
        TEST(newer_format_is_refused_and_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
