/* Overflows its main stack again and again, and works in the SIGSEGV handler, on a roomy alternate
 * stack. The interrupted stack pointer then points at memory that is not there. */
#include "tests/hosts/host.h"

#include <setjmp.h>
#include <sys/resource.h>

static sigjmp_buf escape;
static char alternate[128 << 10];
static volatile int never = -1;

NOINLINE void stack_overflow_work(void)
{
    spin(30000);
}

static void on_fault(int number)
{
    stack_overflow_work();
    siglongjmp(escape, number);
}

NOINLINE static int descend(int depth)
{
    volatile char locals[100] = {(char)depth};
    return depth == never ? 0 : descend(depth + 1) + locals[0];
}

int main(int argc, char **argv)
{
    start(argc, argv);
    CHECK(setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20}) == 0, "setrlimit: %m");
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
    while (running())
        if (sigsetjmp(escape, 1) == 0)
            descend(0);
    return ok();
}
