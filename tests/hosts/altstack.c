/* Works for long stretches in its own signal handler on its own guarded SIGSTKSZ
 * alternate stack, then disables and unmaps that stack and works without one.
 * The handler must run there without overflow, and the setting must be kept. */
#include "tests/hosts/host.h"

static stack_t mine;
static volatile sig_atomic_t on_my_stack;

NOINLINE void altstack_work(void)
{
    spin(20000);
}

static void handler(int number)
{
    volatile int local = number;
    altstack_work();
    on_my_stack = local == SIGUSR1 && (uintptr_t)&local - (uintptr_t)mine.ss_sp < mine.ss_size;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    size_t guard = getpagesize(), size = SIGSTKSZ;
    while (running()) {
        char *area =
            mmap(NULL, guard + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(area != MAP_FAILED && mprotect(area, guard, PROT_NONE) == 0, "%m");
        mine = (stack_t){.ss_sp = area + guard, .ss_size = size};
        CHECK(sigaltstack(&mine, NULL) == 0, "sigaltstack: %m");
        on_my_stack = false;
        raise(SIGUSR1);
        CHECK(on_my_stack, "the handler did not run on the alternate stack");
        altstack_work();
        stack_t off = {.ss_flags = SS_DISABLE}, old;
        CHECK(sigaltstack(&off, &old) == 0, "sigaltstack: %m");
        CHECK(old.ss_sp == mine.ss_sp && old.ss_size == size, "stack was replaced");
        munmap(area, guard + size);
        altstack_work();
    }
    return ok();
}
