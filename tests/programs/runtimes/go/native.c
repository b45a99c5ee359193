#include "native.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile long sink;
static void *volatile kept;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void c_leaf(void);

/* Like most compiled C, it has another use for the frame pointer's register. */
NOINLINE void c_leaf(void)
{
#if defined(__x86_64__) && !defined(KEEPS_FRAME_POINTER)
    __asm__ volatile("mov $1, %%ebp" ::: "rbp");
#endif
    for (int i = 0; i < 300000; i++)
        sink += i;
}

NOINLINE void c_outer(void)
{
    c_leaf();
    sink++;
}

NOINLINE void c_calls_back(void)
{
    goCallback();
    c_leaf();
    sink++;
}

static void *call_back(void *unused)
{
    c_calls_back();
    return unused;
}

void c_starts_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, call_back, NULL);
    pthread_join(thread, NULL);
}

NOINLINE void c_allocate(void)
{
    kept = malloc(32 << 20);
}

static void *hold(void *held)
{
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(held);
    usleep(200000);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

NOINLINE void c_contend(void)
{
    pthread_t thread;
    pthread_barrier_t held;
    pthread_barrier_init(&held, NULL, 2);
    pthread_create(&thread, NULL, hold, &held);
    pthread_barrier_wait(&held);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
}

NOINLINE void c_doze(void)
{
    for (;;)
        pause();
}
