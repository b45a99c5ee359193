/* A thread that takes the lock again as soon as it has let go does not keep another out. */
#include "collector/base/lock.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { ROUNDS = 100 };

static struct lock lock;
static int visits;

static void *visit(void *context)
{
    /* Or it would go first anyway, by taking the CPU of the thread that wakes it. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    lock_take(&lock);
    visits++;
    lock_release(&lock);
    return context;
}

static void waiting_thread_goes_first(void **state)
{
    (void)state;
    int went_first = 0;
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t visitor;
        lock_take(&lock);
        assert_int_equal(pthread_create(&visitor, NULL, visit, NULL), 0);
        while (lock.state != LOCK_CONTENDED)
            sched_yield();
        lock_release(&lock);
        lock_take_last(&lock);
        went_first += visits == round + 1;
        lock_release(&lock);
        pthread_join(visitor, NULL);
    }
    /* One that gets no CPU for a tenth of a second loses its turn. */
    assert_in_range(went_first, ROUNDS * 9 / 10, ROUNDS);
}

static void thread_that_gives_up_is_not_waited_for(void **state)
{
    (void)state;
    lock_take(&lock);
    assert_false(lock_take_within(&lock, 1));
    assert_int_equal(lock.waiting, 0);
    lock_release(&lock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(waiting_thread_goes_first),
                                       cmocka_unit_test(thread_that_gives_up_is_not_waited_for)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
