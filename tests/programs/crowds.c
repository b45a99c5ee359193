/* Spreads CPU time over many brief threads and processes. Every command returns the microseconds
 * that the kernel has counted for the whole family so far. */
#include "tests/programs/commands.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { CROWD_MAX = 4000, STACK_BYTES = 64 << 10 };

static pthread_t threads[CROWD_MAX];
static pid_t workers[CROWD_MAX];
static int thread_count, worker_count, worked[2], leave[2];

static long microseconds_of(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

static long total(NO_ARGUMENT)
{
    long microseconds = microseconds_of(RUSAGE_SELF) + microseconds_of(RUSAGE_CHILDREN);
    for (int i = 0; i < worker_count; i++) {
        clockid_t clock;
        CHECK(clock_getcpuclockid(workers[i], &clock) == 0, "worker %d has gone", workers[i]);
        microseconds += (long)(seconds_on(clock) * 1e6);
    }
    return microseconds;
}

static void pass_byte(int fd, bool writes)
{
    char byte = 0;
    CHECK((writes ? write(fd, &byte, 1) : read(fd, &byte, 1)) == 1, "pipe: %m");
}

NOINLINE static void work_and_sleep(double seconds)
{
    burn(seconds);
    pass_byte(worked[1], true);
    pass_byte(leave[0], false);
}

static void *brief_thread(void *arg)
{
    work_and_sleep(0.001);
    return arg;
}

static long start_threads(long count)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (; thread_count < count; thread_count++) {
        CHECK(pthread_create(&threads[thread_count], &attributes, brief_thread, NULL) == 0,
              "thread");
        pass_byte(worked[0], false);
    }
    return total(0);
}

static long start_workers(long count)
{
    for (; worker_count < count; worker_count++) {
        if ((workers[worker_count] = fork()) == 0) {
            work_and_sleep(0.002 + worker_count % 7 * 0.001);
            exit(0);
        }
        CHECK(workers[worker_count] > 0, "fork: %m");
        pass_byte(worked[0], false);
    }
    return total(0);
}

static long end_all(long kills)
{
    for (int i = 0; i < thread_count + worker_count; i++)
        if (kills)
            kill(workers[i], SIGKILL);
        else
            pass_byte(leave[1], true);
    while (thread_count > 0)
        join(threads[--thread_count]);
    while (worker_count > 0)
        waitpid(workers[--worker_count], NULL, 0);
    return total(0);
}

static long run_children(long count)
{
    for (long i = 0; i < count; i++) {
        pid_t child;
        CHECK(posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0,
              "posix_spawn");
        waitpid(child, NULL, 0);
    }
    return total(0);
}

NOINLINE static long steady(long milliseconds)
{
    burn((double)milliseconds / 1000);
    return total(0);
}

int main(void)
{
    static const struct command commands[] = {
        {"total", total},           {"threads", start_threads}, {"workers", start_workers},
        {"children", run_children}, {"end", end_all},           {"steady", steady},
    };
    CHECK(pipe(worked) == 0 && pipe(leave) == 0, "pipe: %m");
    return obey(commands, COUNT(commands));
}
