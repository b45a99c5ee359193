/* One thread's event loop: descriptors and timers. It never allocates, and sleeps for as long as
 * nothing is ready or due. */
#pragma once

#include "collector/base/common.h"

#include <sys/epoll.h>
#include <sys/queue.h>

/* A watch or a timer belongs to its caller, who keeps it in place while the loop has it. */
struct loop_watch {
    void (*ready)(void *context);
    void *context;
};

struct loop_timer {
    void (*fire)(void *context);
    void *context;
    int64_t due_ns;
    bool armed;
    LIST_ENTRY(loop_timer) link;
};

struct loop {
    int epoll_fd;
    int interrupt_fd;
    LIST_HEAD(, loop_timer) timers;
};

int loop_open(struct loop *loop);
void loop_close(struct loop *loop);

/* Returns once loop_interrupt has been called, before or during it. */
void loop_run(struct loop *loop);
/* The only call that another thread may make. */
void loop_interrupt(const struct loop *loop);
/* Handles at most one descriptor and one timer, waiting no later than `until_ns` for them.
 * Returns false when interrupted, and leaves the interruption pending. */
bool loop_turn(struct loop *loop, int64_t until_ns);

/* `events` are epoll's. Any callback may end any watch or timer, its own included. */
int loop_watch(struct loop *loop, int fd, uint32_t events, struct loop_watch *watch);
void loop_unwatch(struct loop *loop, int fd);
/* Fires once, at `due_ns` on the monotonic clock, in place of any earlier setting. */
void loop_timer_set(struct loop *loop, struct loop_timer *timer, int64_t due_ns);
void loop_timer_cancel(struct loop_timer *timer);
