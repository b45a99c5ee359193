/* What the gathering thread waits for besides its session: SIGINT and SIGTERM, a timer, and one
 * more descriptor. */
#pragma once

#include "daemon/session/session.h"

enum wakeup { WAKEUP_INPUT, WAKEUP_SIGNAL, WAKEUP_TIMER, WAKEUP_ALL_ENDED };

struct wakeups {
    struct session *session;
    int epoll_fd, signal_fd, timer_fd;
};

/* From now on those signals only wake it. Call it before starting any thread. The descriptors last
 * as long as the process. */
int wakeups_open(struct wakeups *wakeups, struct session *session, struct reason *why);
/* Until `fd` is closed, its being readable gives WAKEUP_INPUT. */
int wakeups_watch(const struct wakeups *wakeups, int fd);
/* On the monotonic clock. It replaces the deadline before. */
void wakeups_set_timer(const struct wakeups *wakeups, int64_t deadline_ns);
/* Gathers until something happens. */
enum wakeup wakeups_await(const struct wakeups *wakeups);
