#include "daemon/gather/wakeups.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

static int watch(const struct wakeups *wakeups, int fd, enum wakeup meaning)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = meaning};
    return fd < 0 || epoll_ctl(wakeups->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int wakeups_open(struct wakeups *wakeups, struct session *session, struct reason *why)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    *wakeups = (struct wakeups){.session = session, .epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
    int error = wakeups->epoll_fd < 0 ? -errno : session_watch(session, wakeups->epoll_fd);
    if (error == 0) {
        wakeups->signal_fd = signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK);
        error = watch(wakeups, wakeups->signal_fd, WAKEUP_SIGNAL);
    }
    if (error == 0) {
        wakeups->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        error = watch(wakeups, wakeups->timer_fd, WAKEUP_TIMER);
    }
    return error < 0 ? explain_errno(why, error, "cannot start") : 0;
}

int wakeups_watch(const struct wakeups *wakeups, int fd)
{
    return watch(wakeups, fd, WAKEUP_INPUT);
}

void wakeups_set_timer(const struct wakeups *wakeups, int64_t deadline_ns)
{
    const struct itimerspec once = {.it_value = timespec_from_ns(deadline_ns)};
    timerfd_settime(wakeups->timer_fd, TFD_TIMER_ABSTIME, &once, NULL);
}

enum wakeup wakeups_await(const struct wakeups *wakeups)
{
    for (;;) {
        const enum session_state state = session_turn(wakeups->session);
        if (state == SESSION_ENDED)
            return WAKEUP_ALL_ENDED;
        struct epoll_event event;
        if (state != SESSION_WOKEN || epoll_wait(wakeups->epoll_fd, &event, 1, 0) != 1)
            continue;
        const enum wakeup wakeup = event.data.u32;
        const int fd = wakeup == WAKEUP_SIGNAL ? wakeups->signal_fd : wakeups->timer_fd;
        struct signalfd_siginfo unused;
        if (wakeup == WAKEUP_INPUT || read(fd, &unused, sizeof unused) > 0)
            return wakeup;
    }
}
