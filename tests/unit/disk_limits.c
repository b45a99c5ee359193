/* A store's caps, and what a clock step, damage or a second writer does to it. */
#include "collector/base/clock.h"
#include "daemon/disk/database.h"
#include "tests/unit/support/made_up_news.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

enum { START = 1700000000, DAY = 86400, LARGE = 1 << 30, SMALL = 256 << 10 };

static int64_t elapsed, clock_step; /* seconds */
static struct made_up_store store;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    *time =
        (struct timespec){.tv_sec = elapsed + (clock == CLOCK_REALTIME ? START + clock_step : 100)};
    return 0;
}

static int begin(void **state)
{
    (void)state;
    elapsed = clock_step = 0;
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

static void no_user_pushes_out_another(void **state)
{
    (void)state;
    made_up_store_reopen(&store, SMALL, DAY);
    record_run(1000, 5, 10, 100);
    record_run(1001, 200, 10, 100);
    assert_int_equal(held(1000, 1, NULL), 50);
    assert_true(held(1001, 1, NULL) < 2000);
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
        TEST(no_user_pushes_out_another),
        TEST(age_is_capped),
        TEST(time_while_the_machine_is_down_counts),
        TEST(clock_step_loses_nothing),
        TEST(second_writer_waits_its_turn),
        TEST(damaged_chunk_is_told_of),
        TEST(damaged_roll_up_loses_nothing),
        TEST(damaged_database_is_set_aside_and_salvaged),
        TEST(file_that_is_no_database_is_set_aside),
        TEST(removed_store_is_made_again),
        TEST(newer_format_is_refused_and_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
