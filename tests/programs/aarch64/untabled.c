/* Built without unwind tables. GCC puts these frames' records below their arrays. */
#include "tests/programs/aarch64/frames.h"

NOINLINE static void untabled_inner(void (*callback)(void))
{
    volatile long kept[30] = {1};
    callback();
    kept[1] = kept[0];
}

NOINLINE void untabled_outer(void (*callback)(void))
{
    volatile long kept[300] = {1};
    untabled_inner(callback);
    kept[1] = kept[0];
}

NOINLINE void untabled_leaf(void)
{
    spin(1000);
}

NOINLINE void untabled_leaf_with_locals(void)
{
    volatile long kept[10] = {0};
    while (kept[0] < 100000)
        kept[0] = kept[0] + 1;
}

NOINLINE static void untabled_nothing(void)
{
    __asm__ volatile("");
}

NOINLINE void untabled_brief(void)
{
    volatile long kept[4];
    kept[0] = 0;
    untabled_nothing();
    kept[1] = kept[0];
}
