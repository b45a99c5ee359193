/* The past of every series, and the news of it, on a clock that the test sets. */
#include "collector/base/clock.h"
#include "collector/gather/target.h"
#include "collector/store/requests.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/eventfd.h>

#include <cmocka.h>

#define START_NS (777 * SECOND_NS + 12345)
#define START_SECOND INT64_C(1700000000)
#define ROUTINE_NS (700 * MILLISECOND_NS)

enum { PID = 42, OTHER_PID = 43, HISTORY_SECONDS = 900, STALL_KEY = 1, RESIDENT_BYTES = 4096 };

static int64_t now_ns;
static struct lock lock;
static struct settings settings = {.hz = 100, .history_ns = HISTORY_SECONDS * SECOND_NS};
static struct modules modules;
static struct gatherer gatherer = {.settings = &settings, .modules = &modules};
static struct target target;
static struct requests requests;
static const struct profile_service *const service = &requests.service;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name.
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    *time = timespec_from_ns(now_ns +
                             (clock == CLOCK_REALTIME ? START_SECOND * SECOND_NS - START_NS : 0));
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int set_up(void **state)
{
    (void)state;
    now_ns = START_NS;
    TAILQ_INIT(&gatherer.targets);
    TAILQ_INSERT_TAIL(&gatherer.targets, &target, link);
    requests = (struct requests){.lock = &lock, .gatherer = &gatherer};
    return requests_open(&requests);
}

static int tear_down(void **state)
{
    (void)state;
    requests_close(&requests, false);
    return 0;
}

static void add(struct sample sample)
{
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    sample.pid = sample.pid ? sample.pid : PID;
    sample.time_ns = now_ns;
    sample.frames = &frame;
    sample.frame_count = 1;
    requests_add(&requests, &sample);
}

static void change_live(pid_t pid, int64_t bytes)
{
    add((struct sample){PROFILE_HEAP, pid, .round = LIVE_CHANGE_ROUND, .values = {0, 0, 0, bytes}});
}

/* One thread waits, in the place that `key` stands for, until that second. */
static void wait_until(int64_t second, uint64_t key)
{
    for (const int64_t end_ns = START_NS + second * SECOND_NS; now_ns < end_ns;) {
        const int64_t step_ns = MINIMUM(end_ns - now_ns, ROUTINE_NS);
        requests_tick(&requests, RESIDENT_BYTES);
        now_ns += step_ns;
        add((struct sample){PROFILE_WALL, .key = key, .values = {step_ns}});
        store_maintain(&requests.store, now_ns);
    }
    requests_tick(&requests, RESIDENT_BYTES);
}

/* Of one value, over the samples with a key. A `from` of -1 is none. */
static int64_t total(enum profile_kind kind, int64_t from, int64_t to, uint64_t key, size_t index)
{
    const struct profile_query query = {
        kind, .from_unix_ns = from < 0 ? 0 : (START_SECOND + from) * SECOND_NS,
        .to_unix_ns = (START_SECOND + to) * SECOND_NS};
    struct profile_request *request;
    struct flush flush;
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    assert_int_equal(service->begin(&requests, &query, &request, &(struct reason){""}), 0);
    assert_true(requests_begin_flush(&requests, now_ns, &flush));
    requests_end_flush(&requests);
    assert_int_equal(service->take(&requests, request, &snapshot), 0);
    service->end(&requests, request);
    int64_t sum = 0;
    const struct snapshot_sample *const samples = snapshot.samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot.samples, struct snapshot_sample); i++)
        sum += samples[i].key == key ? samples[i].values[index] : 0;
    return sum;
}

static int64_t live_at(int64_t second)
{
    return total(PROFILE_HEAP, -1, second, 0, 3);
}

struct digest {
    struct news news; /* freed */
    size_t samples[SERIES_COUNT];
    int64_t sums[SERIES_COUNT][SERIES_VALUES];
    struct news_span last[SERIES_COUNT];
};

static struct digest take_news(struct follower *follower)
{
    struct digest digest = {0};
    assert_int_equal(service->take_news(&requests, follower, &digest.news), 0);
    const struct snapshot_sample *const samples = digest.news.snapshot.samples.data;
    const struct news_span *const spans = digest.news.spans.data;
    for (size_t i = 0; i < BUFFER_COUNT(&digest.news.spans, struct news_span); i++) {
        const enum series series = spans[i].series;
        assert_int_equal(samples[i].node == SNAPSHOT_NO_NODE, series >= SERIES_RESIDENT);
        digest.samples[series]++;
        digest.sums[series][0] += samples[i].values[0];
        digest.sums[series][1] += samples[i].values[1];
        digest.last[series] = spans[i];
    }
    news_free(&digest.news);
    return digest;
}

static struct follower *follow(int64_t since_unix_ns, int wake_fd)
{
    struct follower *follower = NULL;
    assert_int_equal(service->follow(&requests, since_unix_ns, wake_fd, &follower), 0);
    return follower;
}

static void stall_five_minutes_ago_is_in_its_window_alone(void **state)
{
    (void)state;
    wait_until(100, 0);
    wait_until(104, STALL_KEY);
    add((struct sample){PROFILE_BLOCK, .values = {1, 4 * SECOND_NS, 4 * SECOND_NS}});
    add((struct sample){PROFILE_MUTEX, .values = {1, 12 * SECOND_NS, 4 * SECOND_NS}});
    wait_until(404, 0);
    assert_int_equal(total(PROFILE_WALL, 100, 104, STALL_KEY, 0), 4 * SECOND_NS);
    assert_int_equal(total(PROFILE_WALL, 100, 104, 0, 0), 0);
    assert_int_equal(total(PROFILE_BLOCK, 100, 104, 0, 1), 4 * SECOND_NS);
    assert_int_equal(total(PROFILE_BLOCK, 100, 105, 0, 0), 1);
    assert_int_equal(total(PROFILE_MUTEX, 101, 102, 0, 1), 3 * SECOND_NS);
    assert_int_equal(total(PROFILE_WALL, 0, 100, STALL_KEY, 0), 0);
    assert_int_equal(total(PROFILE_BLOCK, 0, 100, 0, 1), 0);
    assert_int_equal(total(PROFILE_MUTEX, 0, 100, 0, 1), 0);
}

static void idle_hour_is_one_sample_and_wakes_nobody(void **state)
{
    (void)state;
    CLEANUP(close_fd) const int wake_fd = eventfd(0, EFD_NONBLOCK);
    eventfd_t wakes;
    struct follower *const follower = follow(0, wake_fd);
    wait_until(10, 0);
    assert_int_equal(eventfd_read(wake_fd, &wakes), 0);
    assert_int_equal(wakes, 10);
    assert_true(take_news(follower).news.is_idle);
    wait_until(3610, 0);
    assert_int_equal(eventfd_read(wake_fd, &wakes), -1);
    assert_true(history_bytes(&requests.store.history) < 64 * KIB);

    add((struct sample){PROFILE_CPU, .values = {5}});
    add((struct sample){PROFILE_CPU, .values = {6}});
    requests_tick(&requests, RESIDENT_BYTES);
    assert_int_equal(eventfd_read(wake_fd, &wakes), 0);
    const struct digest digest = take_news(follower);
    assert_false(digest.news.is_idle || digest.news.restates_live);
    assert_int_equal(digest.news.since_unix_ns, (START_SECOND + 10) * SECOND_NS);
    assert_int_equal(digest.samples[SERIES_CPU], 1);
    assert_int_equal(digest.sums[SERIES_CPU][0], 11);
    assert_int_equal(digest.samples[SERIES_WALL], 1);
    assert_int_equal(digest.last[SERIES_WALL].first_second, START_SECOND + 10);
    assert_int_equal(digest.last[SERIES_WALL].seconds, 3600);
    assert_int_equal(digest.sums[SERIES_WALL][0], 3600 * SECOND_NS);
    assert_int_equal(digest.sums[SERIES_RESIDENT][0], 3600 * RESIDENT_BYTES);
}

static void live_heap_outlasts_the_history_and_leaves_with_its_process(void **state)
{
    (void)state;
    change_live(PID, 1000);
    change_live(OTHER_PID, 50);
    wait_until(2000, 0);
    change_live(PID, -300);
    change_live(OTHER_PID, -70); /* more than it had */
    wait_until(2010, 0);
    recorder_end_process(&requests.recorder, PID);
    wait_until(2020, 0);
    assert_int_equal(live_at(2000), 1050);
    assert_int_equal(total(PROFILE_HEAP, 2000, 2001, 0, 3), -350);
    assert_int_equal(live_at(2011), 700);
    assert_int_equal(live_at(2012), 0);
}

static void last_moment_keeps_what_the_last_processes_held(void **state)
{
    (void)state;
    wait_until(5, 0);
    change_live(PID, 1000);
    wait_until(10, 0);
    struct follower *const follower = follow((START_SECOND + 8) * SECOND_NS, -1);
    const struct digest first = take_news(follower);
    assert_true(first.news.restates_live);
    assert_int_equal(first.sums[SERIES_LIVE][1], 1000);
    assert_int_equal(first.sums[SERIES_WALL][0], 2 * SECOND_NS);

    recorder_end_process(&requests.recorder, PID);
    wait_until(11, 0);
    TAILQ_INIT(&gatherer.targets);
    wait_until(30, 0);
    assert_int_equal(live_at(30), 1000);
    assert_int_equal(take_news(follower).samples[SERIES_LIVE], 0);
}

static void blocks_that_pass_to_a_child_count_once(void **state)
{
    (void)state;
    wait_until(5, 0);
    change_live(PID, 1000);
    wait_until(10, 0);
    recorder_end_process(&requests.recorder, PID);
    add((struct sample){PROFILE_HEAP, OTHER_PID, .round = ADOPTION_ROUND,
                        .values = {0, 0, 0, 1000}});
    wait_until(20, 0);
    for (int64_t second = 9; second < 16; second++)
        assert_int_equal(live_at(second), 1000);
}

static void timeline_marks_the_waits_that_were_shed(void **state)
{
    (void)state;
    CLEANUP(timeline_free) struct timeline timeline = {0};
    for (int64_t second = 1; second <= 20; second++)
        wait_until(second, (uint64_t)second);
    history_shed(&requests.store.history, SERIES_WALL);
    assert_int_equal(service->read_timeline(&requests, &(struct timeline_query){0}, &timeline), 0);
    const struct timeline_point *const points = timeline.points.data;
    assert_int_equal(BUFFER_COUNT(&timeline.points, struct timeline_point), 20);
    assert_int_equal(points[0].waiting_ns, -1);
    assert_int_equal(points[18].waiting_ns, SECOND_NS);
}

static void span_from_before_the_history_is_left_out(void **state)
{
    (void)state;
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    requests_add(&requests, &(struct sample){PROFILE_WALL, PID, .time_ns = 1,
                                             .values = {INT64_C(1) << 52, 0, 1}, .frames = &frame,
                                             .frame_count = 1});
    wait_until(5, 0);
    assert_int_equal(total(PROFILE_WALL, 0, 5, 0, 0), 5 * SECOND_NS);
}

static void follower_that_falls_behind_is_told_afresh(void **state)
{
    (void)state;
    struct follower *const follower = follow(0, -1), *others[JOURNALS_MAX - 1], *refused;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        others[i] = follow(0, -1);
    assert_int_equal(service->follow(&requests, 0, -1, &refused), -EBUSY);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        service->unfollow(&requests, others[i]);
    change_live(PID, 1000);
    take_news(follower);
    enum { SECONDS = 300, KEYS = 1000 };
    for (int second = 1; second <= SECONDS; second++) {
        wait_until(second, 0);
        for (uint64_t key = 0; key < KEYS; key++) {
            add((struct sample){PROFILE_CPU, .key = key, .values = {1}});
            add((struct sample){PROFILE_HEAP, .key = key, .values = {1, second}});
        }
    }
    const struct digest digest = take_news(follower);
    assert_true(digest.news.restates_live);
    assert_int_equal(digest.sums[SERIES_LIVE][1], 1000);
    assert_int_equal(digest.sums[SERIES_CPU][0], SECONDS * KEYS);
    assert_true(digest.sums[SERIES_ALLOCATED][0] < (int64_t)SECONDS * KEYS);
    assert_int_equal(digest.samples[SERIES_COMMENT], 1);
}

static void comments_are_kept_once_and_within_a_cap(void **state)
{
    (void)state;
    const struct sink sink = requests_sink(&requests, false);
    struct follower *const follower = follow(0, -1);
    wait_until(3, 0);
    sink_note(&sink, PROFILE_WALL, "twice");
    sink_note(&sink, PROFILE_WALL, "twice");
    const struct digest digest = take_news(follower);
    assert_int_equal(digest.samples[SERIES_COMMENT], 1);
    assert_int_equal(digest.last[SERIES_COMMENT].seconds, 4);
    for (int i = 0; i < 1000; i++)
        sink_note(&sink, PROFILE_CPU, "%d", i);
    assert_in_range(take_news(follower).samples[SERIES_COMMENT], RECORDED_COMMENTS_MAX,
                    RECORDED_COMMENTS_MAX + PROFILE_KIND_COUNT);
}

static void old_blocks_are_not_allocated_when_they_are_counted(void **state)
{
    (void)state;
    wait_until(10, 0);
    add((struct sample){PROFILE_HEAP, .values = {1, 7}});
    add((struct sample){PROFILE_HEAP, .round = 1, .values = {1, 1000, 1, 1000}});
    add((struct sample){PROFILE_HEAP, .round = PEAK_ROUND, .values = {1, 500, 1, 500}});
    wait_until(20, 0);
    assert_int_equal(total(PROFILE_HEAP, 0, 20, 0, 1), 7);
}

static void comments_are_kept_while_nobody_follows(void **state)
{
    (void)state;
    const struct sink sink = requests_sink(&requests, false);
    const struct history *const history = &requests.store.history;
    for (int i = 0; i < 2 * RECORDED_COMMENTS_MAX; i++) {
        wait_until(100 + i, 0);
        sink_note(&sink, PROFILE_WALL, "again");
        sink_note(&sink, PROFILE_WALL, "again");
        assert_int_equal(history_count(history, SERIES_COMMENT), i + 1);
        const struct history_entry entry = history_entry(history, SERIES_COMMENT, (size_t)i);
        assert_string_equal(store_node_labels(&requests.store, entry.node), "again");
        assert_int_equal(entry.second, 90 + i);
        assert_int_equal(entry_end(&entry), 101 + i);
    }
}

static void sum_of_several_threads_stays_in_its_span(void **state)
{
    (void)state;
    wait_until(100, 0);
    add((struct sample){PROFILE_WALL, .stream = WALL_STREAM_HISTORY, .key = STALL_KEY,
                        .values = {80 * SECOND_NS, [WAIT_LENGTH] = 4 * SECOND_NS}});
    wait_until(110, 0);
    assert_int_equal(total(PROFILE_WALL, 0, 96, STALL_KEY, 0), 0);
    assert_int_equal(total(PROFILE_WALL, 96, 98, STALL_KEY, 0), 40 * SECOND_NS);
}

static void block_that_came_while_the_store_was_full_can_leave(void **state)
{
    (void)state;
    struct call_tree *const tree = &requests.store.tree;
    for (uint32_t node = CALL_TREE_ROOT; tree->count < CALL_TREE_NODES_MAX / 8 * 7;)
        node = call_tree_intern(tree, node, frame_marker(MARKER_UNKNOWN_CODE), CALL_TREE_NODES_MAX);
    change_live(PID, 1000);
    assert_int_equal(requests.store.overflows, 1);
    wait_until(10, 0);
    change_live(PID, -1000);
    wait_until(20, 0);
    assert_int_equal(live_at(10), 1000);
    assert_int_equal(live_at(20), 0);
}

static void only_the_routine_flush_for_comments_is_unhurried(void **state)
{
    (void)state;
    struct flush flush;
    follow(0, -1);
    for (int i = 0; i < 3; i++) {
        if (i == 2)
            requests_cut_short(&requests, "the program ended");
        else
            wait_until(1 + 10 * i, 0);
        assert_true(requests_begin_flush(&requests, now_ns, &flush));
        requests_end_flush(&requests);
        assert_int_equal(flush_is_unhurried(&flush, PROFILE_WALL), i == 1);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(stall_five_minutes_ago_is_in_its_window_alone),
        TEST(idle_hour_is_one_sample_and_wakes_nobody),
        TEST(live_heap_outlasts_the_history_and_leaves_with_its_process),
        TEST(last_moment_keeps_what_the_last_processes_held),
        TEST(blocks_that_pass_to_a_child_count_once),
        TEST(timeline_marks_the_waits_that_were_shed),
        TEST(span_from_before_the_history_is_left_out),
        TEST(follower_that_falls_behind_is_told_afresh),
        TEST(comments_are_kept_once_and_within_a_cap),
        TEST(old_blocks_are_not_allocated_when_they_are_counted),
        TEST(comments_are_kept_while_nobody_follows),
        TEST(sum_of_several_threads_stays_in_its_span),
        TEST(block_that_came_while_the_store_was_full_can_leave),
        TEST(only_the_routine_flush_for_comments_is_unhurried),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
