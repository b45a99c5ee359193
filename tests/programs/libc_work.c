/* `libc_work MILLISECONDS` spends that much CPU time, nearly all inside the C library, in each
 * place from which the library calls a program. With 0 it does so in main, for ever, beside three
 * threads that wait. */
#include "tests/hosts/host.h"

#include <math.h>
#include <regex.h>
#include <semaphore.h>
#include <threads.h>

enum { TEXTS = 200, TEXT_BYTES = 64, OWN_STACK_BYTES = 32 << 10 };

static double seconds;
static sem_t timer_done;

static int compare(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void use_library(const regex_t *pattern, int round)
{
    char *texts[TEXTS];
    for (int i = 0; i < TEXTS; i++) {
        texts[i] = malloc(TEXT_BYTES + 7 * i);
        snprintf(texts[i], TEXT_BYTES, "%g %d %e", pow(sin(i * round), 3), round, 1e10 * i);
        CHECK(strtod(texts[i], NULL) <= 1, "%s", texts[i]);
    }
    CHECK(regexec(pattern, texts[1], 0, NULL, 0) == 0, "%s", texts[1]);
    qsort(texts, TEXTS, sizeof *texts, compare);
    for (int i = 0; i < TEXTS; i++)
        free(texts[i]);
}

NOINLINE static void work(void)
{
    regex_t pattern;
    CHECK(regcomp(&pattern, "(a|[0-9])+e\\+.*0$", REG_EXTENDED) == 0, "regcomp");
    const double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + seconds;
    for (int round = 0; seconds == 0 || seconds_on(CLOCK_THREAD_CPUTIME_ID) < end; round++)
        for (int i = 0; i < 20; i++)
            use_library(&pattern, round + i);
    regfree(&pattern);
}

/* The statement after the call keeps the caller's frame. */
#define WORK() (work(), errno = 0)

NOINLINE static void *in_thread(void *unused)
{
    return WORK(), unused;
}

NOINLINE static void *on_own_stack(void *unused)
{
    return WORK(), unused;
}

static int in_c11_thread(void *unused)
{
    return (void)unused, WORK(), 0;
}

NOINLINE static void in_handler(int number)
{
    (void)number, WORK();
}

static void in_timer(union sigval unused)
{
    (void)unused, WORK();
    sem_post(&timer_done);
}

static void at_the_end(void)
{
    WORK();
}

static void *sleeper(void *unused)
{
    return sleep(1000) ? NULL : unused;
}

static void *reader(void *unused)
{
    char line[8];
    return fgets(line, sizeof line, stdin) ? NULL : unused;
}

static void *waiter(void *unused)
{
    return sem_wait(&timer_done) ? NULL : unused;
}

static void run_on_own_stack(void)
{
    static char stack[OWN_STACK_BYTES];
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    CHECK(pthread_create(&thread, &attributes, on_own_stack, NULL) == 0, "pthread_create");
    join(thread);
}

static void run_timer_twice(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = in_timer};
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0, "timer_create: %m");
    for (int i = 0; i < 2; i++) {
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
        sem_wait(&timer_done);
    }
}

int main(int argc, char **argv)
{
    seconds = argc > 1 ? atof(argv[1]) / 1000 : 0;
    sem_init(&timer_done, 0, 0);
    if (seconds == 0)
        spawn(sleeper, NULL), spawn(reader, NULL), spawn(waiter, NULL);
    work();
    join(spawn(in_thread, NULL));
    run_on_own_stack();
    thrd_t thread;
    CHECK(thrd_create(&thread, in_c11_thread, NULL) == thrd_success, "thrd_create");
    thrd_join(thread, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
    raise(SIGUSR1);
    run_timer_twice();
    return atexit(at_the_end);
}
