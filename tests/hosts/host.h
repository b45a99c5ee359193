/* Shared by the host programs. `NAME SECONDS [FILE]` burns CPU in NAME_work for about that long,
 * and then for as long as FILE's first byte is zero. It prints "ok" and exits 0, or prints the
 * violated invariant and exits 1. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Keeps a function's own frame and its exact symbol name. */
#if __has_attribute(noipa)
#define NOINLINE __attribute__((noipa))
#else
#define NOINLINE __attribute__((noinline, disable_tail_calls))
#endif

#ifndef __GLIBC__
#define W_EXITCODE(status, signal) ((status) << 8 | (signal))
#endif

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Takes a printf message after the condition. */
#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail(__FILE__, __LINE__, __VA_ARGS__);                                                 \
    } while (0)

/* Uses neither malloc nor stdio locks, which the caller may hold. */
__attribute__((noreturn, noinline, cold, unused, format(printf, 3, 4))) static void
fail(const char *file, int line, const char *format, ...)
{
    char why[160], text[320];
    va_list args;
    va_start(args, format);
    vsnprintf(why, sizeof why, format, args);
    va_end(args);
    snprintf(text, sizeof text, "FAIL %s:%d: %s\n", file, line, why);
    ssize_t written = write(STDERR_FILENO, text, strlen(text));
    (void)written;
    _exit(1);
}

static inline double seconds_on(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

static inline double now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

__attribute__((unused)) static double deadline;
/* Mapped, so that reading it takes neither a descriptor nor a system call. */
__attribute__((unused)) static const volatile char *released = "yes";

/* Sets the deadline from the command line and returns SECONDS. */
static inline double start(int argc, char **argv)
{
    double seconds = argc > 1 ? atof(argv[1]) : 0;
    CHECK(seconds > 0, "usage: %s SECONDS [FILE]", argv[0]);
    if (argc > 2) {
        int fd = open(argv[2], O_RDONLY);
        released = (const char *)mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
        CHECK(released != MAP_FAILED && close(fd) == 0, "%s: %m", argv[2]);
    }
    deadline = now() + seconds;
    return seconds;
}

static inline bool running(void)
{
    return !*released || now() < deadline;
}

/* Burns roughly `micros` microseconds of CPU with no calls and no stack. */
__attribute__((always_inline)) static inline void spin(long micros)
{
    uint64_t x = 1;
    for (long i = 0; i < micros * 800; i++) {
        x = x * 6364136223846793005u + 1;
        __asm__ volatile("" : "+r"(x) : : "memory");
    }
}

static inline pthread_t spawn(void *(*body)(void *), void *arg)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, body, arg);
    CHECK(error == 0, "pthread_create: %s", strerror(error));
    return thread;
}

static inline void *join(pthread_t thread)
{
    void *result;
    int error = pthread_join(thread, &result);
    CHECK(error == 0, "pthread_join: %s", strerror(error));
    return result;
}

/* Runs body(0) .. body(count - 1) on a thread each and waits for them all. */
static inline void run_threads(int count, void *(*body)(void *))
{
    pthread_t threads[64];
    CHECK(count <= COUNT(threads), "too many threads");
    for (intptr_t i = 0; i < count; i++)
        threads[i] = spawn(body, (void *)i);
    for (int i = 0; i < count; i++)
        join(threads[i]);
}

static inline int ok(void)
{
    return puts("ok") < 0 || fflush(stdout) != 0;
}
