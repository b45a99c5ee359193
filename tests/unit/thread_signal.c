/* A thread is given up on for the signals that it has left unanswered, and for no others. */
#include "collector/capture/thread_signal.h"

#include <errno.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include <cmocka.h>

enum { ASKS = 500 };

static sem_t started, may_end;
static pid_t sleeper;
static struct registry registry;

static void *sleep_throughout(void *unused)
{
    sleeper = gettid();
    sem_post(&started);
    while (sem_wait(&may_end) < 0)
        continue;
    return unused;
}

/* Returns the error that ended the asking, or 0. */
static int ask_often(enum urgency urgency, void (*end)(struct thread *thread, int *timer))
{
    struct thread thread = {.registry = &registry};
    for (int i = 0; i < ASKS; i++) {
        int timer = thread_signal_send(&thread, sleeper, SIGNAL_STACK, urgency);
        if (timer < 0)
            return timer;
        end(&thread, &timer);
    }
    return 0;
}

static void withdraw_once_fired(struct thread *thread, int *timer)
{
    for (struct itimerspec left = {.it_value.tv_nsec = 1}; left.it_value.tv_nsec != 0;)
        assert_int_equal(syscall(SYS_timer_gettime, *timer, &left), 0);
    thread_signal_withdraw(thread, timer);
}

static void timers_that_never_fired_do_not_count(void **state)
{
    (void)state;
    assert_int_equal(ask_often(WHEN_RUNNING, thread_signal_withdraw), 0);
}

static void unanswered_signals_do(void **state)
{
    (void)state;
    assert_int_equal(ask_often(AT_ONCE, withdraw_once_fired), -ETIMEDOUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_that_never_fired_do_not_count),
        cmocka_unit_test(unanswered_signals_do),
    };
    static struct channel channel;
    registry.channel = &channel;
    registry.signal = SIGURG; /* which is ignored */
    sem_init(&started, 0, 0);
    sem_init(&may_end, 0, 0);
    pthread_t thread;
    if (pthread_create(&thread, NULL, sleep_throughout, NULL) != 0 || sem_wait(&started) < 0)
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    sem_post(&may_end);
    pthread_join(thread, NULL);
    return failures;
}
