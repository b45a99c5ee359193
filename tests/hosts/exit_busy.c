/* Calls exit() from a worker while other threads allocate and start threads of their own, in one
 * child after another and at last in the parent. Each process must end promptly with its status. */
#include "tests/hosts/host.h"

#include <sys/wait.h>

NOINLINE void *exit_busy_work(void *arg)
{
    void *volatile block = malloc(100000);
    spin(500);
    free(block);
    return arg;
}

static void *churn(void *arg)
{
    for (;;)
        join(spawn(exit_busy_work, arg));
}

static void *leave(void *status)
{
    usleep(60000);
    exit(status ? (int)(intptr_t)status : ok());
}

static void exit_among_threads(intptr_t status)
{
    alarm(30);
    spawn(churn, NULL);
    spawn(leave, (void *)status);
    churn(NULL);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    while (running()) {
        for (int i = 0; i < 20; i++)
            exit_busy_work(NULL);
        pid_t child = fork();
        if (child == 0)
            exit_among_threads(9);
        int status;
        CHECK(waitpid(child, &status, 0) == child, "waitpid: %m");
        CHECK(status == W_EXITCODE(9, 0), "the child ended with status %#x", status);
    }
    exit_among_threads(0);
}
