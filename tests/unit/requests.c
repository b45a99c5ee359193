/* Requests as views of the store, live and past, on clocks that the test sets. */
#include "collector/store/requests.h"

#include "collector/base/clock.h"
#include "tests/unit/support/draw.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* The history opens at monotonic START_NS, which is Unix time START_UNIX_NS. */
#define START_NS (777 * SECOND_NS + 12345)
#define START_UNIX_NS (1700000000 * SECOND_NS)
#define PERIOD_NS (10 * MILLISECOND_NS)

enum { HZ = 100, HISTORY_SECONDS = 60, KEYS = 16, PID = 42 };

static _Atomic int64_t now_ns;
static int64_t unix_offset_ns;
static uint64_t seed;
static struct lock lock;
static struct settings settings;
static struct modules modules;
static struct gatherer gatherer = {.settings = &settings, .modules = &modules};
static struct requests requests;
static const struct profile_service *const service = &requests.service;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name.
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    *time = timespec_from_ns(atomic_load_explicit(&now_ns, memory_order_relaxed) +
                             (clock == CLOCK_REALTIME ? unix_offset_ns : 0));
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int set_up(void **state)
{
    (void)state;
    now_ns = START_NS;
    unix_offset_ns = START_UNIX_NS - START_NS;
    seed = 7;
    settings = (struct settings){.hz = HZ, .history_ns = HISTORY_SECONDS * SECOND_NS};
    requests = (struct requests){.lock = &lock, .gatherer = &gatherer};
    return requests_open(&requests);
}

static int tear_down(void **state)
{
    (void)state;
    requests_close(&requests, false);
    return 0;
}

static void add(enum profile_kind kind, int64_t time_ns, int64_t value)
{
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    requests_add(&requests, &(struct sample){.kind = kind,
                                             .pid = PID,
                                             .time_ns = time_ns,
                                             .key = draw(&seed, KEYS),
                                             .values = {value},
                                             .frames = &frame,
                                             .frame_count = 1});
}

static void flush_due(void)
{
    struct flush flush;
    if (requests_begin_flush(&requests, now_ns, &flush))
        requests_end_flush(&requests);
}

/* Plays the collector of a host that keeps one processor busy. */
static void run_for(int64_t duration_ns)
{
    for (const int64_t end_ns = now_ns + duration_ns; now_ns < end_ns;) {
        lock_take(&lock);
        add(PROFILE_CPU, now_ns, PERIOD_NS);
        now_ns += PERIOD_NS;
        flush_due();
        store_maintain(&requests.store, now_ns);
        lock_release(&lock);
    }
}

static struct profile_request *begin(struct profile_query query)
{
    struct profile_request *request = NULL;
    assert_int_equal(service->begin(service->context, &query, &request, &(struct reason){""}), 0);
    return request;
}

static int refusal(struct profile_query query, const char *words)
{
    struct profile_request *request;
    struct reason why = {""};
    const int error = service->begin(service->context, &query, &request, &why);
    assert_non_null(strstr(why.text, words));
    return error;
}

struct answer {
    int64_t time_unix_ns;
    int64_t duration_ns;
    int64_t total;
    int64_t by_key[KEYS];
    char comments[512];
};

static struct answer finish(struct profile_request *request)
{
    CLEANUP(snapshot_free) struct snapshot snapshot = {0};
    assert_int_equal(service->take(service->context, request, &snapshot), 0);
    service->end(service->context, request);
    struct answer answer = {snapshot.time_unix_ns, .duration_ns = snapshot.duration_ns};
    const struct snapshot_sample *const samples = snapshot.samples.data;
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot.samples, struct snapshot_sample); i++) {
        answer.total += samples[i].values[0];
        answer.by_key[samples[i].key] += samples[i].values[0];
    }
    for (size_t i = 0; i < MINIMUM(snapshot.comments.size, sizeof answer.comments - 1); i++) {
        const char letter = ((const char *)snapshot.comments.data)[i];
        answer.comments[i] = (char)(letter ? letter : '\n');
    }
    return answer;
}

static struct answer ask(struct profile_query query)
{
    struct profile_request *const request = begin(query);
    flush_due();
    return finish(request);
}

static struct profile_query live(int64_t duration_ns)
{
    return (struct profile_query){.kind = PROFILE_CPU, .duration_ns = duration_ns};
}

/* In seconds from START_UNIX_NS. */
static struct profile_query past(int64_t from, int64_t to)
{
    return (struct profile_query){.kind = PROFILE_CPU,
                                  .from_unix_ns = START_UNIX_NS + from * SECOND_NS,
                                  .to_unix_ns = START_UNIX_NS + to * SECOND_NS};
}

static void overlapping_requests_each_get_their_own_window(void **state)
{
    (void)state;
    struct profile_request *open[OPEN_REQUESTS_MAX];
    int64_t durations_ns[OPEN_REQUESTS_MAX];
    for (size_t i = 0; i < OPEN_REQUESTS_MAX; i++) {
        durations_ns[i] = (1 + draw(&seed, 300)) * PERIOD_NS;
        open[i] = begin(live(durations_ns[i]));
        assert_int_equal(service->take(service->context, open[i], &(struct snapshot){0}), -EAGAIN);
        run_for(draw(&seed, 10) * PERIOD_NS);
    }
    assert_int_equal(refusal(live(SECOND_NS), "64"), -EBUSY);
    run_for(3 * SECOND_NS);
    for (size_t i = 0; i < OPEN_REQUESTS_MAX; i++) {
        const struct answer answer = finish(open[i]);
        assert_int_equal(answer.total, durations_ns[i]);
        assert_int_equal(answer.duration_ns, durations_ns[i]);
    }
    assert_int_equal(requests.store.tally_bytes, 0);
    assert_int_equal(requests_next_due_ns(&requests), NO_DEADLINE);
}

static void late_sample_goes_to_the_window_that_it_was_taken_in(void **state)
{
    (void)state;
    struct profile_request *const first = begin(live(SECOND_NS));
    now_ns += SECOND_NS;
    struct profile_request *const second = begin(live(SECOND_NS));
    struct flush flush;
    assert_true(requests_begin_flush(&requests, now_ns + PERIOD_NS, &flush));
    add(PROFILE_CPU, START_NS - 1, 1);
    add(PROFILE_CPU, now_ns - 1, 10);
    add(PROFILE_CPU, flush.time_ns, 100);
    add(PROFILE_CPU, now_ns, 1000);
    requests_end_flush(&requests);
    now_ns += SECOND_NS;
    flush_due();
    assert_int_equal(finish(first).total, 110);
    assert_int_equal(finish(second).total, 1000);
}

static void past_window_equals_the_live_one(void **state)
{
    (void)state;
    run_for(3 * SECOND_NS);
    struct profile_request *const request = begin(live(5 * SECOND_NS));
    run_for(30 * SECOND_NS);
    const struct answer then = finish(request), now = ask(past(3, 8));
    assert_int_equal(then.total, 5 * SECOND_NS);
    assert_memory_equal(&now, &then, sizeof now);
}

static void window_until_now_has_the_latest_samples_however_late_it_is_served(void **state)
{
    (void)state;
    run_for(3 * SECOND_NS + 20 * PERIOD_NS);
    struct profile_query query = past(1, 3);
    query.to_unix_ns += 20 * PERIOD_NS;
    query.until_now = true;
    now_ns += 10 * PERIOD_NS;
    struct profile_request *const request = begin(query);
    now_ns += SECOND_NS;
    add(PROFILE_CPU, now_ns - PERIOD_NS, 10);
    struct flush flush;
    assert_true(requests_begin_flush(&requests, now_ns, &flush));
    add(PROFILE_CPU, flush.time_ns, 1);
    requests_end_flush(&requests);
    assert_int_equal(finish(request).total, 2 * SECOND_NS + 20 * PERIOD_NS + 11);
}

static void assert_partly_held(struct answer answer, int64_t from, int64_t to)
{
    assert_int_equal(answer.time_unix_ns, START_UNIX_NS + from * SECOND_NS);
    assert_int_equal(answer.duration_ns, (to - from) * SECOND_NS);
    assert_int_equal(answer.total, answer.duration_ns);
    assert_non_null(strstr(answer.comments, "only part of the window"));
}

static void partly_held_window_gives_that_part_and_says_so(void **state)
{
    (void)state;
    run_for(10 * SECOND_NS);
    assert_partly_held(ask(past(-100, 4)), 0, 4);
    assert_partly_held(ask(past(7, 100)), 7, 10);
    run_for(90 * SECOND_NS);
    assert_partly_held(ask(past(30, 50)), 100 - HISTORY_SECONDS, 50);
    assert_int_equal(refusal(past(10, 40), "last 60 s"), -ERANGE);
    assert_int_equal(refusal(past(100, 110), "last 60 s"), -ERANGE);
}

static void setting_the_system_clock_moves_only_the_dates(void **state)
{
    (void)state;
    for (int64_t shift = -3600; shift <= 3600; shift += 7200) {
        unix_offset_ns = START_UNIX_NS - START_NS;
        const int64_t from = (now_ns - START_NS) / SECOND_NS + shift;
        struct profile_request *const request = begin(live(4 * SECOND_NS));
        run_for(2 * SECOND_NS);
        unix_offset_ns += shift * SECOND_NS;
        run_for(4 * SECOND_NS);
        const struct answer then = finish(request), now = ask(past(from, from + 4));
        assert_int_equal(then.total, 4 * SECOND_NS);
        assert_int_equal(then.time_unix_ns, START_UNIX_NS + from * SECOND_NS);
        assert_memory_equal(&now, &then, sizeof now);
    }
}

static void timeline_has_every_whole_second_held(void **state)
{
    (void)state;
    run_for(70 * SECOND_NS + SECOND_NS / 2);
    struct timeline timeline = {0};
    assert_int_equal(
        service->read_timeline(service->context, &(struct timeline_query){0}, &timeline), 0);
    assert_int_equal(timeline.start_unix_ns, START_UNIX_NS + 10 * SECOND_NS);
    assert_int_equal(BUFFER_COUNT(&timeline.points, struct timeline_point), HISTORY_SECONDS);
    for (size_t i = 0; i < HISTORY_SECONDS; i++)
        assert_int_equal(((const struct timeline_point *)timeline.points.data)[i].cpu_ns,
                         SECOND_NS);
    timeline_free(&timeline);
}

static void wall_span_counts_only_within_the_window(void **state)
{
    (void)state;
    struct profile_request *const request =
        begin((struct profile_query){.kind = PROFILE_WALL, .duration_ns = SECOND_NS});
    add(PROFILE_WALL, now_ns, 500);
    add(PROFILE_WALL, now_ns + 30, 500);
    add(PROFILE_WALL, now_ns + SECOND_NS + 100, 500);
    add(PROFILE_CPU, now_ns, 7);
    now_ns += 2 * SECOND_NS;
    flush_due();
    assert_int_equal(finish(request).total, 30 + 400);
}

static void demand_is_the_highest_rate_still_wanted(void **state)
{
    (void)state;
    begin((struct profile_query){.duration_ns = SECOND_NS, .hz = 1000});
    begin((struct profile_query){.duration_ns = 2 * SECOND_NS, .hz = 10});
    assert_int_equal(requests_demand(&requests).hz[PROFILE_CPU], 1000);
    run_for(SECOND_NS);
    assert_int_equal(requests_demand(&requests).hz[PROFILE_CPU], HZ);
    settings.history_ns = 0;
    assert_int_equal(requests_demand(&requests).hz[PROFILE_CPU], 10);
    run_for(SECOND_NS);
    assert_int_equal(requests_demand(&requests).hz[PROFILE_CPU], 0);
}

static void request_cut_short_has_its_true_duration_and_the_reason(void **state)
{
    (void)state;
    struct profile_request *const request = begin(live(30 * SECOND_NS));
    run_for(SECOND_NS);
    requests_cut_short(&requests, "the program ended");
    flush_due();
    const struct answer answer = finish(request);
    assert_int_equal(answer.duration_ns, SECOND_NS);
    assert_int_equal(answer.total, SECOND_NS);
    assert_non_null(strstr(answer.comments, "the program ended"));
}

static void *collect(void *stop)
{
    while (!atomic_load_explicit((_Atomic bool *)stop, memory_order_relaxed)) {
        run_for(PERIOD_NS);
        sched_yield();
    }
    return NULL;
}

static void requests_are_exact_while_another_thread_collects(void **state)
{
    (void)state;
    _Atomic bool stop = false;
    pthread_t collector;
    assert_int_equal(pthread_create(&collector, NULL, collect, &stop), 0);
    for (int64_t periods = 1; periods <= 20; periods++) {
        struct profile_request *const request = begin(live(periods * PERIOD_NS));
        for (int error = -EAGAIN; error == -EAGAIN; sched_yield()) {
            CLEANUP(snapshot_free) struct snapshot snapshot = {0};
            error = service->take(service->context, request, &snapshot);
        }
        assert_int_equal(finish(request).total, periods * PERIOD_NS);
    }
    stop = true;
    pthread_join(collector, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(overlapping_requests_each_get_their_own_window, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(late_sample_goes_to_the_window_that_it_was_taken_in, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(past_window_equals_the_live_one, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            window_until_now_has_the_latest_samples_however_late_it_is_served, set_up, tear_down),
        cmocka_unit_test_setup_teardown(partly_held_window_gives_that_part_and_says_so, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(setting_the_system_clock_moves_only_the_dates, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(timeline_has_every_whole_second_held, set_up, tear_down),
        cmocka_unit_test_setup_teardown(wall_span_counts_only_within_the_window, set_up, tear_down),
        cmocka_unit_test_setup_teardown(demand_is_the_highest_rate_still_wanted, set_up, tear_down),
        cmocka_unit_test_setup_teardown(request_cut_short_has_its_true_duration_and_the_reason,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(requests_are_exact_while_another_thread_collects, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
