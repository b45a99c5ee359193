/* A stack that only a table can explain: reading the code of `endless` shows neither where it
 * leaves nor, after its switch, how it got to its loop. Tests build it with each kind of table. */
#include "tests/hosts/host.h"

static volatile long sink;

NOINLINE static void leaf(void)
{
    for (int i = 0; i < 100000; i++)
        sink += i;
}

NOINLINE static void endless(void)
{
    static void *volatile labels[] = {&&trap, &&loop};
    volatile long frame[40] = {0};
    /* Hides the frame's size from whoever reads the code, though the table stays right. */
#ifdef __x86_64__
    __asm__ volatile("xor $0, %%rsp" ::: "cc");
#endif
    goto *labels[1];
trap:
    __builtin_trap();
loop:
    for (;; frame[1]++)
        leaf();
}

int main(void)
{
    void (*volatile function)(void) = endless;
    function();
    return (int)sink;
}
