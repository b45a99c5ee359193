/* What the holders of a lock are charged, at made-up times. */
#include "collector/capture/lock_debt.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { TAG = 0, OTHER_TAG = 7 };

/* In ticks, from just before the sum wraps. */
static int64_t at(int64_t ticks)
{
    return ((INT64_C(1) << (64 - DEBT_TIME_SHIFT)) - 15 + ticks) * DEBT_TICK_NS;
}

/* Returns the ticks that another lock's waiters lose. */
static int64_t join(struct lock_debt *debt, uint8_t tag, int64_t ticks)
{
    int64_t unpaid_ns = -1;
    assert_true(debt_join(debt, tag, at(ticks), &unpaid_ns));
    return unpaid_ns / DEBT_TICK_NS;
}

static int64_t pay(struct lock_debt *debt, uint8_t tag, int64_t ticks)
{
    return debt_pay(debt, tag, at(ticks)) / DEBT_TICK_NS;
}

static void each_holder_pays_for_its_own_time(void **state)
{
    (void)state;
    struct lock_debt debt = {0};
    join(&debt, TAG, 10);
    join(&debt, TAG, 20);
    assert_int_equal(pay(&debt, OTHER_TAG, 50), 0);
    assert_int_equal(pay(&debt, TAG, 100), 90 + 80);
    debt_leave(&debt, at(10), at(105), true);
    assert_int_equal(pay(&debt, TAG, 130), 30);
    debt_leave(&debt, at(20), at(140), true);
    assert_int_equal(debt.word, 0);
}

static void waiter_that_gives_up_is_still_paid_for(void **state)
{
    (void)state;
    struct lock_debt debt = {0};
    join(&debt, TAG, 10);
    debt_leave(&debt, at(10), at(40), false);
    assert_int_equal(pay(&debt, TAG, 100), 30);
    assert_int_equal(debt.word, 0);
}

static void locks_that_share_a_word_are_kept_apart(void **state)
{
    (void)state;
    struct lock_debt debt = {0};
    int64_t unpaid_ns;
    join(&debt, TAG, 10);
    assert_false(debt_join(&debt, OTHER_TAG, at(20), &unpaid_ns));
    debt_leave(&debt, at(10), at(40), false);
    assert_int_equal(join(&debt, OTHER_TAG, 50), 30);
    assert_int_equal(pay(&debt, OTHER_TAG, 55), 5);
}

static void crowd_can_wait_for_minutes(void **state)
{
    (void)state;
    struct lock_debt debt = {0};
    int64_t unpaid_ns;
    for (int i = 0; i < DEBT_WAITERS_MAX; i++)
        join(&debt, TAG, 0);
    assert_false(debt_join(&debt, TAG, at(0), &unpaid_ns));
    assert_int_equal(pay(&debt, TAG, 1 << 30), (int64_t)DEBT_WAITERS_MAX << 30);
}

static void debt_to_those_that_gave_up_fits_in_the_hold(void **state)
{
    (void)state;
    struct lock_debt debt = {0};
    for (int i = 0; i < 50; i++)
        join(&debt, TAG, 0);
    assert_int_equal(debt_sharers(&debt, at(2000)), 50);
    for (int i = 0; i < 50; i++)
        debt_leave(&debt, at(0), at(3000), false);
    assert_int_equal(debt_sharers(&debt, at(4000)), 38);
    assert_int_equal(pay(&debt, TAG, 4000), 50 * 3000);
}

static void waiter_that_keeps_trying_is_one_waiter(void **state)
{
    (void)state;
    struct lock_debt debt = {0};
    for (int64_t ticks = 0; ticks < 4000; ticks += 10) {
        join(&debt, TAG, ticks);
        debt_leave(&debt, at(ticks), at(ticks + 10), false);
    }
    assert_int_equal(debt_sharers(&debt, at(4000)), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_holder_pays_for_its_own_time),
        cmocka_unit_test(waiter_that_gives_up_is_still_paid_for),
        cmocka_unit_test(locks_that_share_a_word_are_kept_apart),
        cmocka_unit_test(crowd_can_wait_for_minutes),
        cmocka_unit_test(debt_to_those_that_gave_up_fits_in_the_hold),
        cmocka_unit_test(waiter_that_keeps_trying_is_one_waiter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
