/* growth threads|depth|stacks|modules SIZE
 *
 * A job of a given size for the profiler. It starts on the first line of input, prints "done", and
 * ends on the second. Except with `threads`, it sends itself the timer's signal, so that the number
 * of samples is exact. Built with -DPLUGIN it is the library that `modules` loads, as ./N.so. */
#include "bench/measure.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static volatile int sink;

#ifdef PLUGIN

void plugin_call(void (*callback)(void))
{
    callback();
    sink++;
}

#else

enum {
    DEPTH_SAMPLES = 5000,
    MODULE_SAMPLES = 20,
    PATH_BITS = 17,
    THREAD_WORK_NS = 5000000,
    SAMPLES_PER_REST = 50,
    REST_US = 10000,
};

static siginfo_t sample;
static pthread_barrier_t finished;

NOINLINE static void take_sample(void)
{
    static unsigned taken;
    syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), sample.si_signo, &sample);
    if (++taken % SAMPLES_PER_REST == 0)
        usleep(REST_US);
    sink++;
}

/* The two calls have their own return addresses, so each path is a stack of its own. */
NOINLINE static void descend(int frames, unsigned path)
{
    if (frames == 0) {
        take_sample();
    } else if (frames <= PATH_BITS && path >> (frames - 1) & 1) {
        descend(frames - 1, path);
        sink += 2;
    } else {
        descend(frames - 1, path);
        sink ^= 1;
    }
}

static void *work(void *argument)
{
    while (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) < THREAD_WORK_NS)
        for (int i = 0; i < 10000; i++)
            sink++;
    pthread_barrier_wait(&finished);
    pause();
    return argument;
}

static void run_threads(int count)
{
    pthread_barrier_init(&finished, NULL, (unsigned)count + 1);
    for (int i = 0; i < count; i++)
        if (pthread_create(&(pthread_t){0}, NULL, work, NULL) != 0)
            exit(1);
    pthread_barrier_wait(&finished);
}

static void run_modules(int count)
{
    for (int i = 0; i < count; i++) {
        char path[32];
        (void)snprintf(path, sizeof path, "./%d.so", i);
        void (*const call)(void (*)(void)) = dlsym(dlopen(path, RTLD_NOW), "plugin_call");
        for (int j = 0; j < MODULE_SAMPLES; j++)
            call(take_sample);
    }
}

int main(int argc, char **argv)
{
    const int size = argc == 3 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (size <= 0)
        return 2;
    wait_for_a_line();
    sample = profiler_signal();
    if (strcmp(argv[1], "threads") == 0)
        run_threads(size);
    if (strcmp(argv[1], "modules") == 0)
        run_modules(size);
    for (int i = 0; strcmp(argv[1], "depth") == 0 && i < DEPTH_SAMPLES; i++)
        descend(size, 0);
    for (int i = 0; strcmp(argv[1], "stacks") == 0 && i < size; i++)
        descend(PATH_BITS, (unsigned)i);
    dprintf(STDOUT_FILENO, "done\n");
    wait_for_a_line();
    return 0;
}

#endif
