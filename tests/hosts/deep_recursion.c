/* Burns CPU under 10,000 frames of mutual recursion, on the main thread and on
 * another. Every frame must keep its contents. */
#include "tests/hosts/host.h"

enum { DEPTH = 10000 };

NOINLINE void deep_recursion_work(void)
{
    spin(2000);
}

static long odd(long depth);

NOINLINE static long even(long depth)
{
    volatile long kept = depth;
    if (depth == 0)
        deep_recursion_work();
    long below = depth ? odd(depth - 1) : 0;
    return below + kept;
}

NOINLINE static long odd(long depth)
{
    volatile long kept[8] = {depth};
    long below = even(depth - 1);
    return below + kept[0];
}

static void *body(void *arg)
{
    while (running())
        CHECK(even(DEPTH) == DEPTH * (DEPTH + 1L) / 2, "a frame was overwritten");
    return arg;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    pthread_t thread = spawn(body, NULL);
    body(NULL);
    join(thread);
    return ok();
}
