/* The table through which the library reaches its gatherer, wherever that is. agent.so has one, for
 * a gatherer on threads of this process, and supervised/ has the other. Everything here runs on the
 * host's threads, and waits for the gatherer only briefly. */
#pragma once

#include "collector/base/settings.h"
#include "collector/capture/capture_calls.h"

#include <pthread.h>

/* What an agent needs from the library. */
struct agent_host {
    const struct capture_calls *capture;
    struct registry *registry;
    const char *module_directory;
    /* A thread with every signal blocked, that the wrappers leave alone. Returns an errno. */
    int (*create_thread)(pthread_t *thread, size_t stack_size, void *(*routine)(void *),
                         void *argument);
    /* See environment_set. Null if children are not to be told. */
    void (*set_variable)(const char *name, const char *value);
    /* See say.h. The library's, which knows what standard error was at first. */
    void (*say)(int fd, const char *text);
    /* Whether the signal goes, or soon will, to a handler that was installed behind our back. */
    bool (*signal_is_displaced)(void);
    const _Atomic int *thread_count; /* the host's threads that have yet to end */
    int signal;
    const char *library_directory; /* of the preloaded libraries, with a slash at its end */
};

enum departure {
    DEPART_EXEC,        /* the process may go on, if exec fails */
    DEPART_EXIT,        /* it is about to end */
    DEPART_LAST_THREAD, /* it will end once the profiler's threads have */
    DEPART_STOP,        /* it goes on without the profiler, and so does an embedded one's family */
};

/* `self` is the caller's place in the registry, or null if it has none. */
struct agent_module {
    const char *version;

    /* On success, `why` is empty or holds a warning. A failure with no text is not reported. */
    int (*start)(const struct settings *settings, const struct agent_host *host,
                 struct thread **self, struct reason *why);
    /* Returns whether the profiler's threads and timers are gone. */
    bool (*depart)(enum departure departure);
    void (*exec_failed)(void);

    /* Asks the gatherer for some enum call bits. False if it did not answer in time. With no
     * timeout it only wakes it. Safe in a signal handler, and keeps errno. */
    bool (*call)(uint32_t calls, int64_t timeout_ns);
    /* One of the profiler's own threads took the signal: SIGNAL_WAKE, or else the host's. */
    void (*own_thread_signalled)(bool by_host);
    void (*tracer_added)(void);
    /* See pprofd_write_profile. */
    int (*write_profile)(int fd, const char *name, unsigned milliseconds);

    /* Returns whether the child can be profiled; only then are the others called. */
    bool (*before_fork)(bool confined);
    void (*after_fork_in_parent)(void);
    void (*after_fork_in_child)(struct thread **self);
    int (*start_in_child)(void);

    /* The process is about to lose sight of its files. */
    void (*open_files)(void);
    /* The same, and of the profiler's own modules too. */
    void (*before_chroot)(void);
    /* Whether the caller has other capabilities than the profiler's threads. */
    bool (*capabilities_differ)(void);
    /* Ends the profiler's threads for the time of one call, keeping all else. */
    bool (*step_aside)(void);
    /* Starts them again, from the caller. If that fails, the profiler has stopped. */
    int (*step_back)(void);
};

/* The one symbol that agent.so exports. */
#define AGENT_MODULE_SYMBOL "pprofd_agent_module"
