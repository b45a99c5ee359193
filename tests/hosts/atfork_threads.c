/* Restarts a worker in an atfork handler, as thread pools do. The worker must have the mask that
 * its creator set, and its end must not be taken for the end of the child. */
#include "tests/hosts/host.h"

#include <sys/wait.h>

static pthread_t worker;

NOINLINE void atfork_threads_work(void)
{
    spin(50000);
}

static void *check_mask(void *arg)
{
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    CHECK(!sigismember(&mask, SIGTERM), "the worker has SIGTERM blocked");
    return arg;
}

static void restart_worker(void)
{
    worker = spawn(check_mask, NULL);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    pthread_atfork(NULL, restart_worker, restart_worker);
    while (running()) {
        const pid_t child = fork();
        join(worker);
        if (child == 0) {
            atfork_threads_work();
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0, "status %#x", status);
    }
    return ok();
}
