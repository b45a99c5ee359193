/* Works, leaks and ends, on command. */
#include "tests/programs/commands.h"

enum { BLOCK_BYTES = 1 << 20 };

static void *volatile block;

NOINLINE static long work(long milliseconds)
{
    burn((double)milliseconds / 1000);
    return 0;
}

NOINLINE static long keep(long blocks)
{
    for (long i = 0; i < blocks; i++)
        block = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
    return blocks * BLOCK_BYTES;
}

NOINLINE static long leak_for_ever(NO_ARGUMENT)
{
    for (;; usleep(1000))
        block = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
}

/* No time passes between its last work and its end. */
NOINLINE static long die(long number)
{
    burn(0.3);
    return raise((int)number);
}

static long quit(long status)
{
    exit((int)status);
}

int main(void)
{
    static const struct command commands[] = {
        {"work", work}, {"keep", keep}, {"leak", leak_for_ever}, {"die", die}, {"quit", quit}};
    const volatile int status = obey(commands, COUNT(commands));
    return status;
}
