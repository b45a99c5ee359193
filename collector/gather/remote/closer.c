#include "collector/gather/remote/closer.h"

#include "collector/base/clock.h"
#include "collector/gather/remote/side_thread.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/queue.h>

enum {
    BUSY_FDS = 256,
    STUCK_FDS = 64,
    STUCK_AFTER_NS = 100 * MILLISECOND_NS,
    INTERRUPT_INTERVAL_NS = MILLISECOND_NS,
};

struct batch {
    LIST_ENTRY(batch) link;
    uid_t user;
    int64_t began_ns;
    _Atomic size_t count; /* that have yet to be closed */
    int fds[];
};

static pthread_mutex_t batches_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, batch) batches;

static void forget(struct batch *batch)
{
    pthread_mutex_lock(&batches_lock);
    LIST_REMOVE(batch, link);
    pthread_mutex_unlock(&batches_lock);
    free(batch);
}

/* A signal ends a socket's lingering. */
static void *close_batch(void *context)
{
    struct batch *const batch = context;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIDE_THREAD_INTERRUPT};
    event._sigev_un._tid = gettid();
    const struct timespec interval = timespec_from_ns(INTERRUPT_INTERVAL_NS);
    timer_t timer;
    const bool has_timer = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    if (has_timer)
        timer_settime(timer, 0, &(struct itimerspec){interval, interval}, NULL);
    for (; batch->count > 0; batch->count--)
        close(batch->fds[batch->count - 1]);
    if (has_timer)
        timer_delete(timer);
    forget(batch);
    return NULL;
}

/* Without memory or a thread they stay open, which at least holds nothing up. */
void closer_close(uid_t user, const int *fds, size_t count)
{
    struct batch *const batch = count > 0 ? malloc(sizeof *batch + count * sizeof *fds) : NULL;
    if (!batch)
        return;
    *batch = (struct batch){.user = user, .began_ns = monotonic_ns(), .count = count};
    memcpy(batch->fds, fds, count * sizeof *fds);
    pthread_mutex_lock(&batches_lock);
    LIST_INSERT_HEAD(&batches, batch, link);
    pthread_mutex_unlock(&batches_lock);
    pthread_t thread;
    if (side_thread_start(&thread, close_batch, batch) < 0)
        forget(batch);
}

/* With no user, those that are not stuck. */
static size_t count_fds(const uid_t *stuck_user)
{
    const int64_t stuck_ns = monotonic_ns() - STUCK_AFTER_NS;
    size_t total = 0;
    pthread_mutex_lock(&batches_lock);
    for (const struct batch *batch = LIST_FIRST(&batches); batch; batch = LIST_NEXT(batch, link))
        if (stuck_user ? batch->began_ns < stuck_ns && batch->user == *stuck_user
                       : batch->began_ns >= stuck_ns)
            total += batch->count;
    pthread_mutex_unlock(&batches_lock);
    return total;
}

bool closer_is_busy(void)
{
    return count_fds(NULL) >= BUSY_FDS;
}

bool closer_is_stuck_on(uid_t user)
{
    return count_fds(&user) >= STUCK_FDS;
}
