/* Switches among makecontext coroutines that fill 2 to 14 KiB of their 16 KiB
 * guarded stacks, and unmaps those afterwards. None may overflow or lose data. */
#include "tests/hosts/host.h"

#include <ucontext.h>

enum { FIBERS = 7, TURNS = 20, STACK = 16 << 10 };
static ucontext_t scheduler, fibers[FIBERS];
static int finished;

NOINLINE void coroutines_work(int id)
{
    int bytes = (id + 1) * 2048;
    volatile char filler[bytes];
    for (int i = 0; i < bytes; i++)
        filler[i] = id;
    for (int turn = 0; turn < TURNS; turn++) {
        spin(20);
        swapcontext(&fibers[id], &scheduler);
    }
    for (int i = 0; i < bytes; i++)
        CHECK(filler[i] == id, "stack overwritten");
    finished++;
}

NOINLINE static void create(int id, char *stack)
{
    CHECK(mprotect(stack, STACK, PROT_READ | PROT_WRITE) == 0, "mprotect: %m");
    getcontext(&fibers[id]);
    fibers[id].uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK};
    fibers[id].uc_link = &scheduler;
    makecontext(&fibers[id], (void (*)(void))coroutines_work, 1, id);
}

NOINLINE static void resume(int id)
{
    swapcontext(&scheduler, &fibers[id]);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    size_t guard = getpagesize(), size = FIBERS * (guard + STACK) + guard;
    while (running()) {
        char *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(area != MAP_FAILED, "mmap: %m");
        finished = 0;
        for (int id = 0; id < FIBERS; id++)
            create(id, area + id * (guard + STACK) + guard);
        for (int i = 0; i < (TURNS + 1) * FIBERS; i++)
            resume(i % FIBERS);
        CHECK(finished == FIBERS, "%d of %d coroutines finished", finished, FIBERS);
        munmap(area, size);
    }
    return ok();
}
