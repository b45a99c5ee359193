/* The table through which libpprofd.so, which depends on the C library alone, reaches the agent
 * module. Everything here runs on the host's threads, and waits for the collector only briefly. */
#pragma once

#include "collector/base/settings.h"
#include "collector/base/thread_start.h"

#include <pthread.h>
#include <signal.h>

struct thread;

/* What the agent needs from the library. */
struct agent_host {
    const char *module_directory;
    /* A thread with every signal blocked, that the wrappers leave alone. Returns an errno. */
    int (*create_thread)(pthread_t *thread, size_t stack_size, void *(*routine)(void *));
    /* See environment_set. Null if children are not to be told. */
    void (*set_variable)(const char *name, const char *value);
    /* See say.h. The library's, which knows what standard error was at first. */
    void (*say)(int fd, const char *text);
    /* Whether the signal goes, or soon will, to a handler that was installed behind our back. */
    bool (*signal_is_displaced)(void);
    /* Keeps a signal that could not be queued from killing the host. */
    void (*guard_signal_overflow)(void);
    int signal;
};

enum departure {
    DEPART_EXEC,        /* the process may go on, if exec fails */
    DEPART_EXIT,        /* it is about to end */
    DEPART_LAST_THREAD, /* it will end once the profiler's threads have */
    DEPART_STOP,        /* it goes on without the profiler, and so does its family */
};

/* `self` is the caller's slot, or null if it has none. */
struct agent_module {
    const char *version;

    /* On success, `why` is empty or holds a warning. */
    int (*start)(const struct settings *settings, const struct agent_host *host,
                 struct thread **self, struct reason *why);
    /* Returns whether the profiler's threads and timers are gone. */
    bool (*depart)(struct thread *self, enum departure departure);

    /* See handler.h. */
    bool (*on_signal)(const siginfo_t *info, ucontext_t *context);
    bool (*owns_signal)(const siginfo_t *info);
    /* The signal is the host's after all: for good, or, on one of our threads, this once. */
    void (*yield_signal)(bool for_good);

    /* Null if the thread must go without a slot. */
    struct thread *(*thread_prepare)(const struct thread_start *start);
    void (*thread_abandon)(struct thread *thread);
    struct thread_start (*thread_begin)(struct thread *self, const void *frame);
    void (*thread_end)(struct thread *self);
    void (*thread_renamed)(pthread_t handle, const char *name);
    /* It is about to install a seccomp filter; or, with false, that has failed. */
    void (*thread_confined)(struct thread *self, bool confined);
    /* Part of its own stack is about to become unreadable. */
    void (*thread_protects)(struct thread *self, uint64_t start, uint64_t limit);
    void *(*thread_signal_stack)(const struct thread *self);

    /* Returns whether the child can be profiled; only then are the others called. */
    bool (*before_fork)(bool confined);
    void (*after_fork_in_parent)(void);
    void (*after_fork_in_child)(struct thread **self);
    int (*start_in_child)(void);

    /* `may_wait` is false on a thread that must make no system call. */
    void (*library_loaded)(bool may_wait);
    void (*before_unload)(bool may_wait);
    void (*after_unload)(bool may_wait);
    /* The process is about to lose sight of its files. */
    void (*open_files)(void);

    /* Whether the caller has other capabilities than the profiler's threads. */
    bool (*capabilities_differ)(void);
    /* Ends the profiler's threads for the time of one call, keeping all else. */
    bool (*step_aside)(void);
    /* Starts them again, from the caller. If that fails, the profiler has stopped. */
    int (*step_back)(void);
};

/* The one symbol that agent.so exports. */
#define AGENT_MODULE_SYMBOL "pprofd_agent_module"
