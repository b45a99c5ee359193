/* Spins in inner, inlined into middle, inlined into outer. Also builds as a library. Tests find
 * line numbers by the words in the comments. */
#include <stdio.h>
#include <string.h>

#define INLINED static inline __attribute__((always_inline))

static volatile unsigned long sink;

INLINED void inner(unsigned long count) /* inner starts */
{
    for (unsigned long i = 0; i < count; i++)
        sink += i; /* inner works */
}

INLINED void middle(unsigned long count) /* middle starts */
{
    inner(count); /* middle calls */
    sink++;
}

static __attribute__((noinline)) void outer(unsigned long count) /* outer starts */
{
    middle(count); /* outer calls */
    sink++;
}

/* Long enough that, once a linker drops it, its rows at address 0 reach over the live code. */
void unused(void)
{
#define TIMES_8(code) code code code code code code code code
    TIMES_8(TIMES_8(inner(1); __asm__ volatile(".skip 128");))
}

void entry(char *text, const char *from, size_t size)
{
    memcpy(text, from, size);
    puts(text);
    fflush(stdout);
    for (;;)
        outer(size << 20);
}
