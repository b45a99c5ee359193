/* Takes every real-time signal by a bare system call, and counts those that come while it works. */
#include "tests/programs/commands.h"

#include "collector/base/raw_syscall.h"

static _Atomic long received;

static void count(int number)
{
    (void)number;
    received++;
}

static long take_all(NO_ARGUMENT)
{
    uint64_t action[4];
    signal(SIGUSR1, count);
    RAW_SYSCALL(SYS_rt_sigaction, SIGUSR1, NULL, action, sizeof *action);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        RAW_SYSCALL(SYS_rt_sigaction, number, action, NULL, sizeof *action);
    return 0;
}

static long work(NO_ARGUMENT)
{
    received = 0;
    burn(0.2);
    return received;
}

int main(void)
{
    static const struct command commands[] = {{"take_all", take_all}, {"work", work}};
    return obey(commands, COUNT(commands));
}
