/* What the library's wrappers share. Until the profiler starts, each is a plain call of the real
 * function. */
#pragma once

#include "collector/base/clock.h"
#include "collector/base/lock.h"
#include "collector/capture/agent_module.h"
#include "collector/capture/preload/real.h"
#include "collector/capture/preload/sanitizers.h"
#include "collector/capture/registry.h"

#include <errno.h>

struct host_thread {
    struct thread *slot;
    void *(*routine)(void *); /* what it was started to run */
    void *argument;
    bool own;           /* one of the profiler's threads */
    bool confined;      /* under a seccomp filter that it installed or inherited */
    bool signal_barred; /* its filter forbids returning from a handler, so it really blocks our
                           signal */
    bool counted;       /* among `thread_count` */
    bool mask_adopted;  /* for these two, see masks.c */
    bool mask_differs;
    unsigned quiet;         /* depth of our own work on it, whose allocations are not the host's */
    stack_t unusable_stack; /* an alternate stack of the host's that is too small to install */
};

struct library {
    const struct agent_module *agent; /* set once, before `running` */
    _Atomic bool running;
    /* The process that it runs in. A child of vfork or of a bare clone is another. */
    _Atomic pid_t pid;
    pid_t founder_pid;         /* of the first process of an embedded family, or 0 */
    _Atomic pid_t traced_pid;  /* this process, or a child of vfork, if it has asked to be traced */
    struct lock lock;          /* one start, stop or step aside at a time */
    _Atomic int thread_count;  /* the host's threads whose end we will hear of */
    _Atomic bool all_confined; /* by a filter that forbids some of our system calls */
    struct registry registry;
};

/* A wrapper or a signal handler is given no context, so these two are global. */
extern THREAD_LOCAL struct host_thread this_thread;
extern struct library library;

/* Whether any system call of ours may be fatal on this thread. */
static inline bool is_confined(void)
{
    return this_thread.confined || library.all_confined;
}

/* False in a child of vfork, which shares our memory, and in one of a bare clone. */
static inline bool is_our_process(void)
{
    return is_confined() || getpid() == library.pid;
}

/* Whether this is a host's thread in a process that is being profiled. */
static inline bool profiled(void)
{
    return library.running && !this_thread.own && is_our_process();
}

/* The same, for a thread on which the profiler may make system calls. */
static inline bool profiled_freely(void)
{
    return !is_confined() && profiled();
}

/* Our work inside a wrapper is no cancellation point, and leaves errno alone. */
struct quiet {
    int saved_errno;
    int cancel_state;
};

static inline struct quiet quiet_begin(void)
{
    struct quiet quiet = {.saved_errno = errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &quiet.cancel_state);
    this_thread.quiet++;
    sanitizers_pause();
    return quiet;
}

static inline void quiet_end(const struct quiet *quiet)
{
    sanitizers_resume();
    this_thread.quiet--;
    pthread_setcancelstate(quiet->cancel_state, NULL);
    errno = quiet->saved_errno;
}

#define QUIETLY CLEANUP(quiet_end) __attribute__((unused)) const struct quiet quiet_ = quiet_begin()

#define SHORT_LOCK_WAIT_NS (500 * MILLISECOND_NS)
#define LONG_LOCK_WAIT_NS (10 * SECOND_NS)

/* The host's signals wait while one of its threads holds our locks, since a handler might fork,
 * exit, or never return. */
struct shield {
    sigset_t mask;
};

/* Does all that needs the dynamic linker, so that no wrapper will. The first call comes before the
 * constructors of the host's libraries; the others do nothing. */
void library_prepare(void);
/* Starts again with the last start's settings. A failure is reported to the user. */
int library_restart(void);

/* Takes `library.lock`, if the profiler is running and it can be had in time. */
bool library_enter(struct shield *shield, int64_t timeout_ns);
void library_leave(const struct shield *shield);
/* With that lock: stops the profiler. Returns whether its threads have ended. */
bool library_stop(enum departure departure);
/* With that lock: the agent has stopped by itself. `reason` is for the user, and may be null. */
void library_stopped(const char *reason);

/* With that lock, after each start. */
void waits_started(void);
void heap_started(const struct settings *settings);
void runtimes_started(void);
