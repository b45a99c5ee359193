/* Puts guard pages inside a buffer on its stack, in five ways, and takes them away
 * again. The samples of the work below them copy the stack. */
#include "tests/hosts/host.h"

#include <sys/syscall.h>

enum { BUFFER_PAGES = 16, MADV_GUARD_INSTALL_ = 102, MADV_GUARD_REMOVE_ = 103 };
enum way { OWN_CALL, OTHER_THREAD, BARE_CALL, NEW_MAPPING, GUARD_REGION, WAYS };

static size_t page;

static void *protect(void *guard)
{
    CHECK(mprotect(guard, page, PROT_NONE) == 0, "mprotect: %m");
    return NULL;
}

static void map_over(void *guard)
{
    CHECK(mmap(guard, page, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == guard,
          "mmap: %m");
}

static void set_guard(enum way way, void *guard)
{
    if (way == OWN_CALL)
        protect(guard);
    else if (way == OTHER_THREAD)
        join(spawn(protect, guard));
    else if (way == BARE_CALL)
        syscall(SYS_mprotect, guard, page, PROT_NONE);
    else if (way == NEW_MAPPING)
        map_over(guard);
    else
        madvise(guard, page, MADV_GUARD_INSTALL_); /* from Linux 6.13 */
}

static void remove_guard(enum way way, void *guard)
{
    if (way == GUARD_REGION)
        madvise(guard, page, MADV_GUARD_REMOVE_);
    else
        CHECK(mprotect(guard, page, PROT_READ | PROT_WRITE) == 0, "mprotect: %m");
}

/* No cached rule describes a frame that is realigned and has a variable size. */
NOINLINE void stack_guards_work(int size)
{
    _Alignas(64) volatile char aligned[64];
    volatile char varying[size];
    aligned[0] = varying[0] = 1;
    spin(5000);
    CHECK(aligned[0] == varying[0], "stack overwritten");
}

NOINLINE static void work_below_guard(enum way way)
{
    char buffer[BUFFER_PAGES * page];
    memset(buffer, 1, sizeof buffer);
    char *const guard = (char *)(((uintptr_t)buffer + sizeof buffer / 2) / page * page);
    set_guard(way, guard);
    stack_guards_work(100 + way);
    remove_guard(way, guard);
    CHECK(buffer[0] == 1 && buffer[sizeof buffer - 1] == 1, "stack overwritten");
}

static void *go_through_ways(void *unused)
{
    for (enum way way = 0; way < WAYS; way++)
        work_below_guard(way);
    return unused;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    page = getpagesize();
    while (running()) {
        go_through_ways(NULL);
        join(spawn(go_through_ways, NULL));
    }
    return ok();
}
