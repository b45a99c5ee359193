/* Links with the library, and reports the blocks of an arena that it got from malloc. */
#include "tests/programs/commands.h"

#include <pprofd.h>

enum { ARENA_BYTES = 64 << 20, BLOCK_BYTES = 64 };

static char *arena;
static long used_bytes;

NOINLINE static long carve(long count)
{
    for (long i = 0; i < count; i++, used_bytes += BLOCK_BYTES)
        pprofd_heap_allocated(arena + used_bytes, BLOCK_BYTES);
    return count * BLOCK_BYTES;
}

static long clear(NO_ARGUMENT)
{
    while (used_bytes > 0)
        pprofd_heap_freed(arena + (used_bytes -= BLOCK_BYTES));
    pprofd_heap_freed(arena);
    pprofd_heap_freed(NULL);
    pprofd_heap_allocated(NULL, ARENA_BYTES);
    pprofd_heap_allocated(arena, SIZE_MAX);
    return 0;
}

static long restart(NO_ARGUMENT)
{
    CHECK(pprofd_stop() == 0, "cannot stop");
    return pprofd_start(NULL);
}

int main(void)
{
    const struct command commands[] = {{"carve", carve}, {"clear", clear}, {"restart", restart}};
    arena = malloc(ARENA_BYTES);
    return obey(commands, COUNT(commands));
}
