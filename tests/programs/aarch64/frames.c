/* Frames that only AArch64 has. Each command stays in its own for so many milliseconds of CPU. */
#include "tests/programs/aarch64/frames.h"
#include "tests/programs/commands.h"

NOINLINE static void repeat(void (*body)(void), long milliseconds)
{
    const double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + (double)milliseconds / 1000;
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < end)
        body();
}

NOINLINE static void leaf(void)
{
    spin(1000);
}

NOINLINE static void through_untabled(void)
{
    volatile long kept[20] = {1};
    untabled_outer(leaf);
    kept[1] = kept[0];
}

NOINLINE static void into_untabled_leaves(void)
{
    untabled_leaf();
    untabled_leaf_with_locals();
}

NOINLINE static void into_prologues(void)
{
    for (int i = 0; i < 1000; i++)
        untabled_brief();
}

NOINLINE static void with_vectors(void)
{
#ifdef __ARM_FEATURE_SVE
    __SVInt64_t vector;
    __asm__ volatile("" : : "r"(&vector) : "memory");
#endif
    leaf();
}

/* With LD_BIND_NOT set, every call goes through the PLT's header and the lazy binder. */
NOINLINE static void through_the_binder(void)
{
    for (int i = 0; i < 20; i++)
        (void)pthread_getconcurrency();
}

#define COMMAND(body)                                                                              \
    NOINLINE static long run_##body(long milliseconds)                                             \
    {                                                                                              \
        repeat(body, milliseconds);                                                                \
        return 0;                                                                                  \
    }
COMMAND(through_untabled)
COMMAND(into_untabled_leaves)
COMMAND(into_prologues)
COMMAND(with_vectors)
COMMAND(through_the_binder)

/* Whether this processor signs return addresses, as 0 or 1. */
static long signs(NO_ARGUMENT)
{
    uintptr_t differences = 0;
    for (uintptr_t address = 0x1000; address < 0x1100; address += 4) {
        uintptr_t with_signature;
        __asm__("mov x30, %1; hint #25; mov %0, x30" : "=r"(with_signature) : "r"(address) : "30");
        differences |= with_signature ^ address;
    }
    return differences != 0;
}

static long page_bytes(NO_ARGUMENT)
{
    return getpagesize();
}

int main(void)
{
    static const struct command commands[] = {
        {"through_untabled", run_through_untabled},
        {"into_untabled_leaves", run_into_untabled_leaves},
        {"into_prologues", run_into_prologues},
        {"with_vectors", run_with_vectors},
        {"through_the_binder", run_through_the_binder},
        {"signs", signs},
        {"page_bytes", page_bytes},
    };
    return obey(commands, COUNT(commands));
}
