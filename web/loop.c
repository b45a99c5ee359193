/* Takes one event from epoll at a time, so that no callback can leave a stale one behind. */
#include "web/loop.h"

#include "collector/base/clock.h"

#include <errno.h>
#include <limits.h>
#include <sys/eventfd.h>

int loop_open(struct loop *loop)
{
    CLEANUP(close_fd) int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0)
        return -errno;
    CLEANUP(close_fd) int interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct epoll_event event = {.events = EPOLLIN};
    if (interrupt_fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, interrupt_fd, &event) < 0)
        return -errno;
    *loop = (struct loop){.epoll_fd = take_fd(&epoll_fd), .interrupt_fd = take_fd(&interrupt_fd)};
    return 0;
}

void loop_close(struct loop *loop)
{
    close_fd(&loop->epoll_fd);
    close_fd(&loop->interrupt_fd);
}

static struct loop_timer *earliest_timer(const struct loop *loop)
{
    struct loop_timer *earliest = NULL;
    for (struct loop_timer *timer = LIST_FIRST(&loop->timers); timer;
         timer = LIST_NEXT(timer, link))
        if (!earliest || timer->due_ns <= earliest->due_ns)
            earliest = timer;
    return earliest;
}

static int milliseconds_until(int64_t due_ns)
{
    if (due_ns == INT64_MAX)
        return -1;
    const int64_t left_ns = MAXIMUM(due_ns - monotonic_ns(), 0);
    return (int)MINIMUM((left_ns + MILLISECOND_NS - 1) / MILLISECOND_NS, INT_MAX);
}

bool loop_turn(struct loop *loop, int64_t until_ns)
{
    struct loop_timer *timer = earliest_timer(loop);
    const int64_t wake_ns = timer ? MINIMUM(timer->due_ns, until_ns) : until_ns;
    struct epoll_event event;
    const int count = epoll_wait(loop->epoll_fd, &event, 1, milliseconds_until(wake_ns));
    /* A loop whose descriptor was closed under it must end, not spin. */
    if ((count < 0 && errno != EINTR) || (count == 1 && !event.data.ptr))
        return false;
    if (count == 1) {
        const struct loop_watch *const watch = event.data.ptr;
        watch->ready(watch->context);
    }
    timer = earliest_timer(loop);
    if (timer && timer->due_ns <= monotonic_ns()) {
        loop_timer_cancel(timer);
        timer->fire(timer->context);
    }
    return true;
}

void loop_run(struct loop *loop)
{
    while (loop_turn(loop, INT64_MAX))
        continue;
    eventfd_t count;
    (void)eventfd_read(loop->interrupt_fd, &count);
}

void loop_interrupt(const struct loop *loop)
{
    (void)eventfd_write(loop->interrupt_fd, 1);
}

int loop_watch(struct loop *loop, int fd, uint32_t events, struct loop_watch *watch)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

void loop_unwatch(struct loop *loop, int fd)
{
    (void)epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

void loop_timer_set(struct loop *loop, struct loop_timer *timer, int64_t due_ns)
{
    if (!timer->armed)
        LIST_INSERT_HEAD(&loop->timers, timer, link);
    timer->armed = true;
    timer->due_ns = due_ns;
}

void loop_timer_cancel(struct loop_timer *timer)
{
    if (timer->armed)
        LIST_REMOVE(timer, link);
    timer->armed = false;
}
