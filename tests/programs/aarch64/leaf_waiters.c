/* Threads that wait in a leaf function, which keeps its return address in the link register. */
#include "collector/base/raw_syscall.h"
#include "tests/programs/commands.h"

#include <linux/futex.h>
#include <sys/syscall.h>

NOINLINE static void leaf(const int *word)
{
    RAW_SYSCALL(SYS_futex, word, FUTEX_WAIT_PRIVATE, 0);
}

/* The profiler's wrapper calls the C library's function, a leaf, through a pointer. */
NOINLINE static void *call_syscall(void *unused)
{
    const int never = 0;
    pthread_setname_np(pthread_self(), "wrapped");
    syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, NULL);
    return unused;
}

NOINLINE static void wait_in_leaf(void)
{
    int never[40] = {0};
    for (;;)
        leaf(never);
}

NOINLINE static void *call_directly(void *unused)
{
    pthread_setname_np(pthread_self(), "direct");
    wait_in_leaf();
    return unused;
}

NOINLINE static void *call_indirectly(void *unused)
{
    void (*volatile function)(void) = wait_in_leaf;
    pthread_setname_np(pthread_self(), "indirect");
    function();
    return unused;
}

static long start_waiters(NO_ARGUMENT)
{
    spawn(call_syscall, NULL);
    spawn(call_directly, NULL);
    spawn(call_indirectly, NULL);
    return 0;
}

int main(void)
{
    static const struct command commands[] = {{"start", start_waiters}};
    return obey(commands, COUNT(commands));
}
