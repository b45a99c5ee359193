/* Forking. Our locks are held only between our own atfork handlers. An embedded gatherer starts in
 * a child later, once the real call has returned, because in a handler another library's allocator
 * may still be locked. */
#include "collector/capture/preload/fork.h"

#include "collector/capture/preload/signals.h"
#include "collector/capture/preload/threads.h"
#include "collector/capture/profiling.h"
#include "collector/capture/registry.h"

#include <fcntl.h>

static THREAD_LOCAL struct {
    bool wrapped; /* one of the wrappers below is making this fork */
    bool prepared;
    struct shield shield;
} forking;

static void prepare(void)
{
    QUIETLY;
    forking.prepared = false;
    if (!profiled())
        return;
    /* The child must not inherit a profiler that is half started or half stopped. */
    const bool entered = forking.wrapped && library_enter(&forking.shield, SHORT_LOCK_WAIT_NS);
    if (entered)
        profiling_before_fork(&library.registry, this_thread.slot);
    forking.prepared = library.agent->before_fork(!entered);
    if (entered && !forking.prepared)
        library_leave(&forking.shield);
}

static void in_parent(void)
{
    QUIETLY;
    if (!forking.prepared)
        return;
    library.agent->after_fork_in_parent();
    library_leave(&forking.shield);
}

static void cover_channel(void)
{
    if (!is_confined())
        registry_cover_channel(&library.registry);
}

static void in_child(void)
{
    QUIETLY;
    library.pid = is_confined() || library.pid == 0 ? library.pid : getpid();
    library.thread_count = this_thread.counted;
    if (forking.prepared) {
        threads_count_self();
        library.agent->after_fork_in_child(&this_thread.slot);
        library_leave(&forking.shield);
        return;
    }
    /* The slot's timer is the parent's, and its number may come to mean one of the child's own. */
    library.running = false;
    this_thread.slot = NULL;
    lock_release_tried(&library.lock);
    cover_channel();
}

void fork_watch(void)
{
    pthread_atfork(prepare, in_parent, in_child);
}

static pid_t after_fork(pid_t result)
{
    QUIETLY;
    struct shield shield;
    forking.wrapped = false;
    if (result != 0 || !library_enter(&shield, SHORT_LOCK_WAIT_NS))
        return result;
    if (library.agent->start_in_child() < 0)
        library_stopped(NULL);
    library_leave(&shield);
    return result;
}

EXPORT pid_t fork(void)
{
    forking.wrapped = true;
    return after_fork(REAL(fork)());
}

/* It runs no handlers, so its child is not profiled. */
EXPORT pid_t _Fork(void)
{
    const pid_t result = REAL(_Fork)();
    if (result == 0)
        cover_channel();
    return result;
}

EXPORT int forkpty(int *master, char *name, const struct termios *modes, const struct winsize *size)
{
    forking.wrapped = true;
    return after_fork(REAL(forkpty)(master, name, modes, size));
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
    if (child < 0 || setsid() < 0)
        return -1;
    /* As in the C library, a failure here is no reason to stop. */
    const int moved __attribute__((unused)) = keep_directory ? 0 : chdir("/");
    return keep_descriptors ? 0 : use_null_device();
}
