/* The perf events that count a thread's time in user mode and send it the sampling signal. They
 * interrupt no system call, and do not depend on the kernel's tick. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/channel/channel.h"

struct target;
struct target_thread;

struct signaller {
    int fd; /* from access_open_signaller, or -1 once it is closed */
    enum event_use use;
    pid_t tid;
    pid_t inner_tid;
    int64_t opened_ns;
    int64_t closed_ns;
    int64_t active_ns;
};

/* One target's. Zeroed, it has none. */
struct signallers {
    struct buffer list; /* struct signaller, also those that were lately closed */
    int64_t paused_until_ns;
    struct signaller_use {
        int64_t period_ns; /* 0 while none may be opened */
        int64_t refused_until_ns;
        int open_count;
    } uses[EVENT_USE_COUNT];
};

/* Follows the period that is wanted, which may be 0, and keeps the busy threads' events going. */
void signallers_tick(struct target *target, enum event_use use, int64_t period_ns);
/* Whether signallers_open is worth trying. */
bool signallers_are_available(const struct target *target, enum event_use use);
/* For a thread that has a slot and no such event. */
void signallers_open(struct target *target, enum event_use use, const struct target_thread *thread);
void signallers_close(struct target *target, enum event_use use,
                      const struct target_thread *thread);
/* The thread's latest, open or lately closed; or null. */
const struct signaller *signallers_find(const struct target *target, enum event_use use,
                                        pid_t inner_tid);

/* Closes them all for a while, since a signal of theirs would outlive exec and kill the new
 * program. */
void signallers_pause(struct target *target);
void signallers_free(struct target *target);
/* The descriptors have gone with the gatherer's thread. */
void signallers_forget(struct target *target);
