/* Blocks one real-time signal after another. It must read back exactly that mask, and so must a new
 * thread, a forked child and a program that it executes without the profiler. */
#include "tests/hosts/host.h"

#include <sys/wait.h>

static void *check_mask(void *blocked)
{
    sigset_t mask, pending;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    sigpending(&pending);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++) {
        CHECK(sigismember(&mask, number) == (number == (intptr_t)blocked),
              "with signal %d blocked, the mask is wrong for %d", (int)(intptr_t)blocked, number);
        CHECK(!sigismember(&pending, number), "signal %d is pending", number);
    }
    return NULL;
}

static void check_children(char *program, intptr_t number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", (int)number);
    pid_t child = fork();
    CHECK(child >= 0, "fork: %m");
    if (child == 0) {
        check_mask((void *)number);
        execve(program, (char *[]){program, "--check", text, NULL}, (char *[]){NULL});
        _exit(127);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0, "a child failed");
}

NOINLINE void inherited_masks_work(void)
{
    spin(5000);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--check") == 0)
        return check_mask((void *)atol(argv[2])) != NULL;
    start(argc, argv);
    do {
        for (intptr_t number = SIGRTMIN; number <= SIGRTMAX; number++) {
            sigset_t mask;
            sigemptyset(&mask);
            sigaddset(&mask, number);
            sigprocmask(SIG_SETMASK, &mask, NULL);
            inherited_masks_work();
            check_mask((void *)number);
            join(spawn(check_mask, (void *)number));
            check_children(argv[0], number);
        }
    } while (running());
    return ok();
}
