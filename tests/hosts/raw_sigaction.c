/* Forks children that reset every signal with the bare system call, as sandbox launchers do, and
 * then work. None may die of a signal. */
#include "tests/hosts/host.h"

#include <sys/syscall.h>
#include <sys/wait.h>

NOINLINE void raw_sigaction_work(void)
{
    spin(30000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    while (running()) {
        const pid_t child = fork();
        if (child == 0) {
            const uint64_t by_default[4] = {0};
            for (int number = 1; number < NSIG; number++)
                syscall(SYS_rt_sigaction, number, by_default, NULL, sizeof(uint64_t));
            raw_sigaction_work();
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0, "status %#x", status);
    }
    return ok();
}
