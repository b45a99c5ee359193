/* The history's rounds over made-up threads, on a clock that the test sets. /proc shows none of
 * them, so each is found asleep. */
#include "collector/base/clock.h"
#include "collector/gather/target.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define START_NS (777 * SECOND_NS)

enum {
    THREADS = 1000,
    CLOCK_READ_NS = 100 * MICROSECOND_NS,
    ROUTINE_NS = 700 * MILLISECOND_NS,
};

static int64_t now_ns, longest_tick_ns;
static int64_t cpu_ns[THREADS + 1]; /* by thread id; the process's is first */
static int64_t told_ns[THREADS + 1];
static frame_t last_running; /* the leaf of the last sample of running time */
static struct modules modules;
static struct gatherer gatherer;
static struct target target;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name.
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = timespec_from_ns(now_ns);
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static int64_t thread_cpu_ns(struct target *unused, pid_t tid)
{
    (void)unused;
    now_ns += CLOCK_READ_NS;
    return cpu_ns[tid];
}

static bool read_times(struct target *unused, struct cpu_times *times)
{
    (void)unused;
    *times = (struct cpu_times){.exact_ns = cpu_ns[0]};
    return true;
}

/* A thread's name is its id. Its spans must follow one another, with no gap or overlap. */
static void add(void *context, const struct sample *sample)
{
    (void)context;
    int64_t *const until_ns = &told_ns[strtol(sample->thread, NULL, 10)];
    assert_int_equal(sample->time_ns - sample->values[0], *until_ns);
    *until_ns = sample->time_ns;
    if (strstr(sample->labels, "state=running"))
        last_running = sample->frames[0];
}

static void note(void *context, pid_t pid, enum profile_kind kind, const char *text)
{
    (void)context, (void)pid, (void)kind, (void)text;
}

static int set_up(void **state)
{
    (void)state;
    static const struct target_operations operations = {
        .threads_max = THREADS, .thread_cpu_ns = thread_cpu_ns, .read_times = read_times};
    now_ns = START_NS;
    longest_tick_ns = 0;
    memset(cpu_ns, 0, sizeof cpu_ns);
    gatherer = (struct gatherer){.modules = &modules,
                                 .proc = -1,
                                 .sink = {.add = add, .note = note},
                                 .demand.history = HISTORY_KEPT,
                                 .workspace = gatherer.workspace};
    TAILQ_INIT(&gatherer.targets);
    target = (struct target){.operations = &operations, .gatherer = &gatherer, .pid = 1};
    assert_int_equal(gatherer_open(&gatherer), 0);
    assert_int_equal(target_open(&target, NULL, 0), 0);
    for (pid_t tid = 1; tid <= THREADS; tid++) {
        (void)snprintf(thread_table_add(&target.threads, tid, tid)->name, THREAD_NAME_MAX, "%d",
                       tid);
        told_ns[tid] = START_NS;
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    target_stop(&target);
    target_free(&target);
    gatherer_rest(&gatherer);
    return 0;
}

static int64_t tick(bool routine)
{
    const int64_t before_ns = gatherer.now_ns = now_ns;
    const int64_t due_ns = wall_tick(&target, routine);
    longest_tick_ns = MAXIMUM(longest_tick_ns, now_ns - before_ns);
    return due_ns;
}

/* The first `wakers` threads run a little. Returns when the next slice is due. */
static int64_t begin_routine(pid_t wakers)
{
    for (pid_t tid = 1; tid <= wakers; tid++) {
        cpu_ns[tid] += MILLISECOND_NS;
        cpu_ns[0] += MILLISECOND_NS;
    }
    now_ns += ROUTINE_NS;
    target.routine_ns = now_ns + ROUTINE_NS;
    return tick(true);
}

static void do_routines(int count, pid_t wakers)
{
    while (count-- > 0)
        for (int64_t due_ns = begin_routine(wakers); due_ns != NO_DEADLINE; due_ns = tick(false)) {
            assert_true(due_ns > now_ns);
            now_ns = due_ns;
        }
}

static void assert_all_told_until(int64_t time_ns)
{
    for (pid_t tid = 1; tid <= THREADS; tid++)
        assert_in_range(told_ns[tid], time_ns, now_ns);
}

static void long_rounds_are_sliced_and_lose_no_time(void **state)
{
    (void)state;
    do_routines(20, THREADS);
    assert_in_range(longest_tick_ns, 1, 6 * MILLISECOND_NS);
    assert_all_told_until(now_ns - 4 * SECOND_NS);
}

static void request_during_a_round_gets_every_thread(void **state)
{
    (void)state;
    do_routines(10, 0);
    while (begin_routine(THREADS) == NO_DEADLINE)
        continue;
    const int64_t asked_ns = now_ns;
    wall_flush(&target, &(struct flush){.round = 1, .kinds = 1U << PROFILE_WALL});
    assert_all_told_until(asked_ns);
    assert_int_equal(tick(false), NO_DEADLINE);
}

static void busy_member_holds_no_waits_back(void **state)
{
    (void)state;
    gatherer.sink_outlives_targets = true;
    for (int i = 0; i < 20; i++) {
        do_routines(1, 1);
        assert_all_told_until(target.wall.round_ns);
    }
    do_routines(20, 0);
    int reports = 0;
    for (int i = 0; i < 30; i++) {
        const int64_t before_ns = told_ns[THREADS];
        do_routines(1, 0);
        reports += told_ns[THREADS] != before_ns;
    }
    assert_int_equal(reports, 2);
}

static struct saved_stack *save(frame_t frame)
{
    return saved_stack_new(&target,
                           &(struct sample){.time_ns = now_ns, .frames = &frame, .frame_count = 1},
                           STATE_RUNNING, 0, 0);
}

static void running_time_goes_to_no_old_stack(void **state)
{
    (void)state;
    const frame_t frame = frame_marker(MARKER_UNKNOWN_CODE);
    do_routines(2, 0);
    wall_take_cpu(&target, thread_table_find(&target.threads, 1), save(frame), MILLISECOND_NS);
    do_routines(2, 1);
    assert_int_equal(last_running, frame);
    do_routines(20, 0);
    do_routines(1, 1);
    assert_int_equal(last_running, frame_marker(MARKER_UNSAMPLED));
}

static void saved_stack_never_names_a_later_library(void **state)
{
    (void)state;
    const struct module_info info = {.kind = MODULE_ELF};
    const uint32_t number =
        modules_acquire(&modules, &info, &(struct file_identity){.inode = 1}, -1);
    const struct saved_stack *const stack = save(frame_make(number, 16));
    const struct sample sample = {.kind = PROFILE_WALL, .time_ns = START_NS, .thread = "1"};
    saved_stack_emit(&target, stack, STATE_RUNNING, sample);
    assert_int_equal(last_running, frame_make(number, 16));
    modules_release(&modules, number);
    modules_sweep(&modules);
    assert_int_equal(modules_acquire(&modules, &info, &(struct file_identity){.inode = 2}, -1),
                     number);
    saved_stack_emit(&target, stack, STATE_RUNNING, sample);
    assert_int_equal(last_running, frame_marker(MARKER_LOST));
    modules_free(&modules);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(long_rounds_are_sliced_and_lose_no_time),
        TEST(request_during_a_round_gets_every_thread),
        TEST(busy_member_holds_no_waits_back),
        TEST(running_time_goes_to_no_old_stack),
        TEST(saved_stack_never_names_a_later_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
