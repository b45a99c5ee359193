/* A library for the scenarios to call through, built with -DVARIANT=a, b or c. The variants differ
 * in their names and the size of their frames, so what is remembered of one is wrong for another.
 */
#include "tests/hosts/host.h"

#ifndef VARIANT
#define VARIANT a
#endif

#define PASTE_(x, y, z) x##y##z
#define PASTE(x, y, z) PASTE_(x, y, z)
#define NAMED(suffix) PASTE(library_, VARIANT, suffix)

enum { library_a_words = 20, library_b_words = 40, library_c_words = 900 };

/* So that each variant's functions have the same addresses, though their code differs in length. */
#define ALIGNED __attribute__((aligned(256)))

NOINLINE ALIGNED static void NAMED(_call)(void (*callback)(void))
{
    volatile uintptr_t frame[NAMED(_words)];
    frame[0] = 0;
    callback();
    frame[1] = frame[0];
}

ALIGNED void NAMED(_enter)(void (*callback)(void))
{
    NAMED(_call)(callback);
}

void NAMED(_nothing)(void)
{
}
