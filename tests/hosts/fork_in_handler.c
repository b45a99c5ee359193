/* Calls _Fork, which runs no fork handlers, from a signal handler that has mostly interrupted the
 * profiler's own code. The child returns there, and must carry on. */
#include "tests/hosts/host.h"

#include <dlfcn.h>
#include <sys/time.h>
#include <sys/wait.h>

static volatile sig_atomic_t child;

static void fork_now(int unused)
{
    (void)unused;
    const pid_t result = _Fork();
    child = result == 0 ? -1 : result;
}

NOINLINE void fork_in_handler_work(int (*set_label)(const char *key, const char *value))
{
    spin(1000);
    child = 0;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);
    while (child == 0)
        if (set_label)
            set_label("a", "b");
}

int main(int argc, char **argv)
{
    start(argc, argv);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_now}, NULL);
    int (*set_label)(const char *key, const char *value);
    *(void **)&set_label = dlsym(RTLD_DEFAULT, "pprofd_label_set");
    while (running()) {
        int status;
        fork_in_handler_work(set_label);
        if (child < 0)
            _exit(7);
        CHECK(waitpid(child, &status, 0) == child, "waitpid: %m");
        CHECK(status == W_EXITCODE(7, 0), "the child ended with status %#x", status);
    }
    return ok();
}
