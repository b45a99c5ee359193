/* Runs the functions of kernels.S: with no argument all that return, in turn, while another thread
 * sleeps in one; otherwise the one that is named, or a mistabled one in short-lived children. */
#include "tests/hosts/host.h"

#include <alloca.h>
#include <sys/wait.h>

enum { ROUNDS = 1000000 };

typedef void kernel(long rounds, void (*callback)(long));
kernel plain, saving, over_stale_frames, aligned, aligned_by_register, computed_jump, tail_calling,
    calling_back, with_fatal_path, empty_table, partial_table, pushing_constants, sleeping, endless,
    endless_unsized, recursing, split, taking_from_afar, hopeless;

static volatile size_t block_size = 32;

NOINLINE static void callback(long rounds)
{
    while (rounds-- > 0)
        __asm__ volatile("");
}

/* Leaves a chain of return addresses that leads to the root, where the next frame will be. */
NOINLINE static void leave_stale_frames(int depth, void (*unused)(long))
{
    if (depth > 0)
        leave_stale_frames(depth - 1, unused);
    __asm__ volatile("");
}

/* alloca makes it depend on its frame pointer. */
NOINLINE static void call_indirectly(kernel *function)
{
    *(volatile char *)alloca(block_size) = 0;
    leave_stale_frames(100, NULL);
    function(ROUNDS, callback);
    __asm__ volatile("");
}

NOINLINE static void call_directly(void)
{
    leave_stale_frames(100, NULL);
    endless_unsized(ROUNDS, callback);
    __asm__ volatile("");
}

NOINLINE static void *sleeper(void *unused)
{
    call_indirectly(sleeping);
    return unused;
}

int main(int argc, char **argv)
{
    static kernel *const returning[] = {
        plain,         saving,           over_stale_frames, aligned,         aligned_by_register,
        computed_jump, tail_calling,     calling_back,      with_fatal_path, empty_table,
        partial_table, pushing_constants};
    while (argc > 1 && strcmp(argv[1], "children") == 0) {
        if (fork() == 0) {
            for (int i = 0; i < 30; i++)
                call_indirectly(partial_table);
            _exit(0);
        }
        wait(NULL);
    }
    if (argc > 1 && strcmp(argv[1], "endless_unsized") == 0)
        call_directly();
    else if (argc > 1 && strcmp(argv[1], "split") == 0)
        call_indirectly(split);
    else if (argc > 1 && strcmp(argv[1], "recursing") == 0)
        call_indirectly(recursing);
    else if (argc > 1 && strcmp(argv[1], "taking_from_afar") == 0)
        call_indirectly(taking_from_afar);
    else if (argc > 1)
        call_indirectly(strcmp(argv[1], "endless") == 0 ? endless : hopeless);
    spawn(sleeper, NULL);
    for (;;)
        for (int i = 0; i < COUNT(returning); i++)
            call_indirectly(returning[i]);
}
