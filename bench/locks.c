/* Times a lock and its unlock. Prints nanoseconds of CPU a pair.
 *
 *     locks PATTERN PAIRS THREADS
 *
 * With "mutex" and "rwlock" each thread has a lock of its own, and with "used" a mutex that has
 * been waited for once. With "shared" they fight over one mutex, and hold it for no time at all,
 * which is the worst case for the profiler. */
#include "bench/measure.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 100 };

static long pairs;
static int shares, reads, waits_once;
static pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER;

/* The fastest round is the least disturbed; but under contention, it is the least contended. */
static void *measure(void *result)
{
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER, *const mutex = shares ? &shared : &own;
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    if (waits_once && pthread_mutex_lock(mutex) == 0) {
        pthread_mutex_timedlock(mutex, &(struct timespec){0});
        pthread_mutex_unlock(mutex);
    }
    double best_ns = 1e18, total_ns = 0;
    for (int round = 0; round < ROUNDS; round++) {
        const double start_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        for (long i = 0; !reads && i < pairs / ROUNDS; i++) {
            pthread_mutex_lock(mutex);
            pthread_mutex_unlock(mutex);
        }
        for (long i = 0; reads && i < pairs / ROUNDS; i++) {
            pthread_rwlock_rdlock(&rwlock);
            pthread_rwlock_unlock(&rwlock);
        }
        const double spent_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
        best_ns = spent_ns < best_ns ? spent_ns : best_ns;
        total_ns += spent_ns;
    }
    *(double *)result = (shares ? total_ns : best_ns * ROUNDS) / (double)pairs;
    return NULL;
}

int main(int argc, char **argv)
{
    const long thread_count = argc == 4 ? atol(argv[3]) : 0;
    if (thread_count < 1 || thread_count > MEASURING_THREADS_MAX)
        return 2;
    shares = strcmp(argv[1], "shared") == 0;
    reads = strcmp(argv[1], "rwlock") == 0;
    waits_once = strcmp(argv[1], "used") == 0;
    pairs = atol(argv[2]);
    print_mean_over_threads(measure, thread_count);
    return 0;
}
