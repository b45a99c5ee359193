/* Finding a thread's state, in a made-up CPython whose lists are caught at awkward moments. */
#include "collector/runtime/cpython/cpython.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum { OURS = 1000, THEIRS = 1001, FRAME = 0x5000, MANY_TRACES = 100 };

struct state {
    struct state *previous, *next;
    struct interpreter *interpreter;
    uint64_t handle, tid, top;
    uint8_t rest[PYTHON_THREAD_BYTES];
};

static struct interpreter {
    struct interpreter *next;
    uint64_t made;
    struct state *first;
} interpreters[2];

static const struct cpython_layout layout = {.thread = {offsetof(struct state, handle),
                                                        offsetof(struct state, tid),
                                                        offsetof(struct state, top)}};
static struct state states[2];
static struct cpython_hints hints;
static size_t reads;

static int read_memory(struct pprofd_trace *trace, uintptr_t address, void *bytes, size_t size)
{
    (void)trace;
    reads++;
    memcpy(bytes, (const void *)address, size);
    return 0;
}

/* -1 if it is not known. */
static int64_t find_top(void)
{
    const struct interpreter *const first = interpreters;
    const struct cpython python = {&layout,
                                   {.first_thread = offsetof(struct interpreter, first)},
                                   .runtime = (uintptr_t)&first,
                                   .hints = &hints};
    uint64_t top;
    return cpython_find_top(&python, &(struct pprofd_trace){.tid = OURS, .read = read_memory}, &top)
               ? (int64_t)top
               : -1;
}

static void stay_idle(void)
{
    for (int i = 0; i < 5; i++)
        assert_int_equal(find_top(), 0);
}

/* Each interpreter has one state, which is another thread's. */
static int set_up(void **unused)
{
    (void)unused;
    for (size_t i = 0; i < 2; i++) {
        interpreters[i] = (struct interpreter){i == 0 ? &interpreters[1] : NULL, 1, &states[i]};
        states[i] = (struct state){.interpreter = &interpreters[i], .tid = THEIRS};
    }
    cpython_forget_thread(&hints, OURS);
    return 0;
}

static void a_thread_without_a_state_seldom_searches(void **unused)
{
    (void)unused;
    reads = 0;
    find_top();
    const size_t first = reads;
    stay_idle();
    reads = 0;
    find_top();
    assert_true(reads < first);
}

static void a_thread_of_two_interpreters_is_found_in_either(void **unused)
{
    (void)unused;
    states[0].tid = states[1].tid = OURS;
    for (size_t i = 0; i < 4; i++) {
        stay_idle();
        states[i % 2].top = FRAME;
        assert_int_equal(find_top(), FRAME);
        states[i % 2].top = 0;
    }
}

static void a_state_that_is_claimed_late_is_found(void **unused)
{
    (void)unused;
    stay_idle();
    states[1].tid = OURS;
    states[1].top = FRAME;
    for (int i = 0; i < MANY_TRACES; i++)
        find_top();
    assert_int_equal(find_top(), FRAME);
}

static void a_list_that_is_cut_short_is_a_failure(void **unused)
{
    (void)unused;
    states[0] = (struct state){0};
    assert_int_equal(find_top(), -1);
}

static void a_list_that_circles_is_a_failure(void **unused)
{
    (void)unused;
    states[0].next = &states[0];
    assert_int_equal(find_top(), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_thread_without_a_state_seldom_searches, set_up),
        cmocka_unit_test_setup(a_thread_of_two_interpreters_is_found_in_either, set_up),
        cmocka_unit_test_setup(a_state_that_is_claimed_late_is_found, set_up),
        cmocka_unit_test_setup(a_list_that_is_cut_short_is_a_failure, set_up),
        cmocka_unit_test_setup(a_list_that_circles_is_a_failure, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
