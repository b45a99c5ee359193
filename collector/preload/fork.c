/* Forking. A child gets its own collector once the real call has returned, and not in an atfork
 * handler, where another library's allocator may still be locked. */
#include "collector/preload/signals.h"
#include "collector/preload/threads.h"

#include <fcntl.h>

struct preparation {
    bool prepared;
    struct shield shield;
};

static struct preparation before_fork(void)
{
    QUIETLY;
    struct preparation preparation = {0};
    if (!profiled())
        return preparation;
    /* The child must not inherit a profiler that is half started or half stopped. */
    const bool entered = library_enter(&preparation.shield, SHORT_LOCK_WAIT_NS);
    preparation.prepared = library.agent->before_fork(!entered);
    if (entered && !preparation.prepared)
        library_leave(&preparation.shield);
    return preparation;
}

static void start_in_child(void)
{
    library.pid = getpid();
    library.thread_count = this_thread.counted;
    threads_count_self();
    const int error = library.agent->after_fork_in_child(&this_thread.slot);
    if (error < 0)
        library_stopped(NULL);
}

/* The slot's timer is the parent's, and its number may come to mean one of the child's own. */
static void go_without_in_child(void)
{
    library.running = false;
    library.thread_count = this_thread.counted;
    library.pid = this_thread.confined ? library.pid : getpid();
    this_thread.slot = NULL;
    lock_release_tried(&library.lock);
}

static pid_t after_fork(const struct preparation *preparation, pid_t result)
{
    QUIETLY;
    if (!preparation->prepared) {
        if (result == 0)
            go_without_in_child();
        return result;
    }
    if (result == 0)
        start_in_child();
    else
        library.agent->after_fork_in_parent();
    library_leave(&preparation->shield);
    return result;
}

EXPORT pid_t fork(void)
{
    const struct preparation preparation = before_fork();
    return after_fork(&preparation, REAL(fork)());
}

EXPORT int forkpty(int *master, char *name, const struct termios *modes, const struct winsize *size)
{
    const struct preparation preparation = before_fork();
    return after_fork(&preparation, REAL(forkpty)(master, name, modes, size));
}

static int use_null_device(void)
{
    const int null = open("/dev/null", O_RDWR);
    if (null < 0)
        return -1;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
    return 0;
}

/* The C library's would fork and exit where we cannot see, and so drop the port. */
EXPORT int daemon(int keep_directory, int keep_descriptors)
{
    if (!profiled())
        return REAL(daemon)(keep_directory, keep_descriptors);
    const pid_t child = fork();
    if (child > 0)
        _exit(0);
    if (child < 0 || setsid() < 0 || (!keep_directory && chdir("/") < 0))
        return -1;
    return keep_descriptors ? 0 : use_null_device();
}
