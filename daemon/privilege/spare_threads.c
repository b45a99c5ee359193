#include "daemon/privilege/spare_threads.h"

#include "collector/base/clock.h"
#include "collector/base/lock.h"
#include "collector/gather/remote/side_thread.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum {
    THREADS_MAX = 1024,
    /* Any call may sleep this long. What they sleep beyond it, all together, is limited to a burst,
     * and to a part of the time. */
    SLEEP_NS = 50 * MILLISECOND_NS,
    BURST_NS = 2 * SECOND_NS,
    TIME_DIVISOR = 4,
};

enum spare_state { SPARE_IDLE, SPARE_BUSY, SPARE_ABANDONED };

/* From `asked` until `answered`, the members after those belong to the thread. Each is published
 * with release. */
struct spare {
    enum spare_state state; /* this and the next are under the pool's lock */
    uint64_t object;
    _Atomic pid_t tid;
    _Atomic bool is_calling;
    _Atomic uint32_t asked;
    _Atomic uint32_t answered;
    struct spare_call call;
    long result;
    int error;
    _Alignas(max_align_t) char bytes[SPARE_BYTES_MAX];
};

static struct {
    pthread_mutex_t lock;
    struct spare *spares[THREADS_MAX];
    size_t count;
    int64_t paid_ns; /* when the time spent waiting will have been earned */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The answer is stored under the lock, so that a call is either answered or abandoned. */
static void answer(struct spare *spare, uint32_t ticket)
{
    pthread_mutex_lock(&pool.lock);
    const bool abandoned = spare->state == SPARE_ABANDONED;
    spare->answered = ticket;
    pthread_mutex_unlock(&pool.lock);
    if (!abandoned) {
        counter_publish(&spare->answered, ticket);
        return;
    }
    if (spare->call.opens && spare->result >= 0)
        close((int)spare->result);
    pthread_mutex_lock(&pool.lock);
    spare->state = SPARE_IDLE;
    pthread_mutex_unlock(&pool.lock);
}

static void *serve(void *context)
{
    struct spare *const spare = context;
    spare->tid = gettid();
    for (uint32_t ticket = 1;; ticket++) {
        counter_await(&spare->asked, ticket, NO_DEADLINE);
        spare->is_calling = true;
        spare->result = spare->call.run(spare->call.arguments, spare->bytes);
        spare->error = errno;
        spare->is_calling = false;
        answer(spare, ticket);
    }
    return NULL;
}

static struct spare *add_spare(void)
{
    struct spare *const spare = pool.count < THREADS_MAX ? calloc(1, sizeof *spare) : NULL;
    if (!spare)
        return NULL;
    pthread_t thread;
    if (side_thread_start(&thread, serve, spare) == 0)
        return pool.spares[pool.count++] = spare;
    free(spare);
    return NULL;
}

static struct spare *take_spare(const struct spare_call *call)
{
    struct spare *idle = NULL;
    bool hangs = false;
    pthread_mutex_lock(&pool.lock);
    for (size_t i = 0; i < pool.count; i++) {
        struct spare *const spare = pool.spares[i];
        hangs |= spare->state == SPARE_ABANDONED && spare->object == call->object;
        idle = !idle && spare->state == SPARE_IDLE ? spare : idle;
    }
    struct spare *const taken = hangs && !call->releases ? NULL : idle ? idle : add_spare();
    if (taken) {
        taken->state = SPARE_BUSY;
        taken->object = call->object;
    }
    pthread_mutex_unlock(&pool.lock);
    return taken;
}

/* One that is only waiting for a CPU is not hung. */
static bool sleeps_in_call(const struct spare *spare)
{
    char path[48], text[96] = "";
    if (!spare->is_calling)
        return false;
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/stat", spare->tid);
    CLEANUP(close_fd) const int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, text, sizeof text - 1) <= 0 || !strstr(text, ") R ");
}

static bool may_wait_longer(void)
{
    const int64_t now_ns = monotonic_ns();
    pthread_mutex_lock(&pool.lock);
    const bool may = pool.paid_ns < now_ns + (int64_t)BURST_NS * TIME_DIVISOR;
    if (may)
        pool.paid_ns = MAXIMUM(pool.paid_ns, now_ns) + (int64_t)SLEEP_NS * TIME_DIVISOR;
    pthread_mutex_unlock(&pool.lock);
    return may;
}

/* Returns false if it has been abandoned. */
static bool await_answer(struct spare *spare, uint32_t ticket)
{
    while (!counter_await(&spare->answered, ticket, SLEEP_NS)) {
        if (!sleeps_in_call(spare) || may_wait_longer())
            continue;
        pthread_mutex_lock(&pool.lock);
        const bool answered = spare->answered == ticket;
        spare->state = answered ? SPARE_BUSY : SPARE_ABANDONED;
        pthread_mutex_unlock(&pool.lock);
        return answered;
    }
    return true;
}

static bool any_abandoned(void)
{
    bool any = false;
    pthread_mutex_lock(&pool.lock);
    for (size_t i = 0; i < pool.count; i++)
        any |= pool.spares[i]->state == SPARE_ABANDONED;
    pthread_mutex_unlock(&pool.lock);
    return any;
}

static long time_out(void)
{
    errno = ETIMEDOUT;
    return -1;
}

/* At a limit on tasks, it is better to risk the wait than to read nothing. */
static long call_without_spare(const struct spare_call *call)
{
    _Alignas(max_align_t) char bytes[PATH_MAX];
    if (any_abandoned() || call->input_size > sizeof bytes)
        return time_out();
    if (call->input_size == 0)
        return call->run(call->arguments, call->output);
    const long result = call->run(call->arguments, memcpy(bytes, call->input, call->input_size));
    if (call->output && result > 0)
        memcpy(call->output, bytes, (size_t)result);
    return result;
}

long spare_threads_call(const struct spare_call *call)
{
    struct spare *const spare = call->input_size <= SPARE_BYTES_MAX ? take_spare(call) : NULL;
    if (!spare)
        return call_without_spare(call);
    spare->call = *call;
    if (call->input_size > 0)
        memcpy(spare->bytes, call->input, call->input_size);
    const uint32_t ticket = spare->asked + 1;
    counter_publish(&spare->asked, ticket);
    if (!await_answer(spare, ticket))
        return time_out();
    const long result = spare->result;
    const int error = spare->error;
    if (call->output && result > 0)
        memcpy(call->output, spare->bytes, (size_t)result);
    pthread_mutex_lock(&pool.lock);
    spare->state = SPARE_IDLE;
    pthread_mutex_unlock(&pool.lock);
    errno = error;
    return result;
}
