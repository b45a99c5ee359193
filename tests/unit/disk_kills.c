/* A writer that does nothing else is killed at random moments, which fall in its commits, its
 * sealing, its roll-ups and its checkpoints. The store then opens, with all that had been written.
 */
#include "collector/base/clock.h"
#include "tests/unit/support/made_up_news.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <cmocka.h>

enum { KILLS = 200, START = 1700000000, NEWS_SECONDS = 200, LIFE_US_MAX = 12000 };

static struct made_up_store store;

/* Each piece of news adds 1 to the total, which `written` follows. */
static void write_for_ever(int run, _Atomic int64_t *written)
{
    made_up_store_reopen(&store, 1 << 30, 90 * 86400);
    struct disk_writer *const writer = disk_writer_new(store.disk, 0, "example", run);
    for (;; ++*written) {
        CLEANUP(chunk_free) struct chunk news = {0};
        const int64_t since = START + *written * NEWS_SECONDS;
        made_up_state(&news, since, since + NEWS_SECONDS, 0, false);
        made_up_entry(&news, SERIES_CPU, "work", since, 1, 1, 0);
        if (disk_writer_add(writer, &news) < 0 || store.said[0])
            _exit(1);
    }
}

static int64_t read_total(void)
{
    struct disk *reader;
    struct stored_service service;
    struct reason why;
    CLEANUP(chunk_free) struct chunk chunk = {0};
    const struct profile_query query = {PROFILE_CPU, .from_unix_ns = 1, .to_unix_ns = INT64_MAX};
    assert_int_equal(disk_open(store.directory, &reader, &why), 0);
    assert_int_equal(disk_find_service(reader, 0, "example", &service, &why), 0);
    assert_int_equal(service.last_run.ending, RUN_LEFT);
    assert_int_equal(disk_read_profile(reader, &service, &query, &chunk, &why), 0);
    assert_false(made_up_has_comment(&chunk, "damaged"));
    disk_close(reader);
    return made_up_total(&chunk, SERIES_CPU, "work", 0);
}

static void killed_writer_loses_nothing_that_it_wrote(void **state)
{
    (void)state;
    _Atomic int64_t *const written =
        mmap(NULL, sizeof *written, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    made_up_store_open(&store, 1 << 30, 90 * 86400);
    for (int run = 0; run < KILLS; run++) {
        const int64_t before = *written;
        const pid_t child = fork();
        if (child == 0)
            write_for_ever(run, written);
        /* Every other one is killed on its way in, while it recovers from the last. */
        int status = 0;
        while (run % 2 == 0 && *written == before && waitpid(child, &status, WNOHANG) == 0)
            usleep(100);
        assert_int_equal(status, 0);
        usleep(hash_word((uint64_t)run) % LIFE_US_MAX);
        kill(child, SIGKILL);
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, SIGKILL);
        const int64_t total = read_total();
        assert_in_range(total, *written, *written + 1);
        *written = total;
    }
    made_up_store_remove(&store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(killed_writer_loses_nothing_that_it_wrote)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
