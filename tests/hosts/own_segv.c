/* Takes SIGSEGV in normal operation, as a virtual machine does: from a guard page, and from running
 * out of stack. Its handler must see those faults and no others. */
#include "tests/hosts/host.h"

#include <setjmp.h>

static char *guard;
static sigjmp_buf overflowed;
static volatile sig_atomic_t overflowing;

static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (overflowing)
        siglongjmp(overflowed, number);
    CHECK(info->si_addr == guard, "a fault at %p", info->si_addr);
    mprotect(guard, 1, PROT_READ | PROT_WRITE);
}

NOINLINE long own_segv_work(long depth)
{
    volatile long kept[64] = {depth};
    spin(5);
    return overflowing ? own_segv_work(depth + 1) + kept[0] : 0;
}

static void *body(void *arg)
{
    static char handler_stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
    while (running()) {
        mprotect(guard, 1, PROT_NONE);
        *(volatile char *)guard = 1;
        overflowing = true;
        if (sigsetjmp(overflowed, true) == 0)
            own_segv_work(0);
        overflowing = false;
    }
    return arg;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    guard = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    pthread_t thread;
    CHECK(pthread_create(&thread, &attributes, body, NULL) == 0, "cannot start a thread");
    join(thread);
    return ok();
}
