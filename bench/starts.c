/* Run under the profiler, times the start of a child and of a thread, each in turn with the same
 * start out of the profiler's sight. Prints the four medians, in microseconds. */
#include "bench/measure.h"

#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

enum { CHILDREN = 1001, THREADS = 20001, VARIABLES_MAX = 1024 };

static double child_us(char *const *environment)
{
    char *const command[] = {"/bin/true", NULL};
    pid_t child;
    const double start = clock_now_ns(CLOCK_MONOTONIC);
    if (posix_spawn(&child, command[0], NULL, NULL, command, environment) != 0)
        exit(1);
    waitpid(child, NULL, 0);
    return (clock_now_ns(CLOCK_MONOTONIC) - start) / 1e3;
}

static void *do_nothing(void *argument)
{
    return argument;
}

static double thread_us(__typeof__(pthread_create) *create)
{
    pthread_t thread;
    const double start = clock_now_ns(CLOCK_MONOTONIC);
    if (create(&thread, NULL, do_nothing, NULL) != 0)
        exit(1);
    pthread_join(thread, NULL);
    return (clock_now_ns(CLOCK_MONOTONIC) - start) / 1e3;
}

int main(void)
{
    static double profiled[THREADS], bare[THREADS];
    static char *without_preload[VARIABLES_MAX];
    for (size_t i = 0, kept = 0; environ[i] && kept + 1 < VARIABLES_MAX; i++)
        if (strncmp(environ[i], "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            without_preload[kept++] = environ[i];
    for (int i = 0; i < CHILDREN; i++) {
        profiled[i] = child_us(environ);
        bare[i] = child_us(without_preload);
    }
    printf("%.1f %.1f ", median(profiled, CHILDREN), median(bare, CHILDREN));

    void *const unwrapped = dlsym(dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD), "pthread_create");
    for (int i = 0; i < THREADS; i++) {
        profiled[i] = thread_us(pthread_create);
        bare[i] = thread_us(unwrapped);
    }
    printf("%.1f %.1f\n", median(profiled, THREADS), median(bare, THREADS));
    return 0;
}
