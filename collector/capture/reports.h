/* Taking a stack from ordinary code on any host thread: for an allocation, a wait or the start of
 * a thread. These run inside malloc and with the host's locks held, so they allocate nothing, wait
 * for nothing, and keep errno. */
#pragma once

#include "collector/capture/registry.h"

/* The calling thread, and where its stack is to begin. */
struct reporter {
    struct registry *registry;
    struct thread *thread; /* null if it has no slot */
    bool confined;
    const void *return_address;
};

struct report {
    enum profile_kind kind;
    int64_t values[2];
    uint64_t key;
};

/* A thread with no slot may have inherited its creator's filter. */
static inline bool reporter_may_call_kernel(const struct reporter *reporter)
{
    return !reporter->confined && (reporter->thread || !reporter->registry->any_confined);
}

/* Queues a record with the caller's stack, in a process that has its channel. False if there was
 * no room. */
bool reports_capture(const struct reporter *reporter, const struct report *report);

/* With no reporter, it is counted as [lost]. `waiters` is how many waited at once, or 0. */
void reports_wait(const struct registry *registry, const struct reporter *reporter,
                  enum profile_kind kind, struct weight weight, uint32_t waiters);
/* On a thread that has just started another from `caller`. `self` is null if it has no slot. */
void reports_thread_created(const struct registry *registry, struct thread *self,
                            const void *caller);

/* Tells a channel which of the wrapping libraries are loaded. */
void reports_publish(struct channel *channel);
void reports_after_fork(void);
