/* A shared object built with -DVARIANT=a or -DVARIANT=b. The two have their
 * code at the same offsets, under different names and with different frames,
 * so unwind rules or symbols remembered from one are wrong for the other. */
#include "tests/hosts/host.h"

#ifndef VARIANT
#define VARIANT a
#endif

#define PASTE_(x, y, z) x##y##z
#define PASTE(x, y, z) PASTE_(x, y, z)
#define NAMED(suffix) PASTE(plugin_, VARIANT, suffix)

enum { plugin_a_words = 40, plugin_b_words = 900 };
enum { plugin_a_id = 'a', plugin_b_id = 'b' };

static int calls;

NOINLINE static int NAMED(_leaf)(long micros)
{
    volatile uintptr_t frame[NAMED(_words)];
    for (int i = 0; i < COUNT(frame); i++)
        frame[i] = NAMED(_id);
    spin(micros);
    return frame[COUNT(frame) - 1];
}

/* Returns the variant's letter on the first call after loading, else 0. */
NOINLINE int NAMED(_run)(long micros)
{
    volatile int frame[NAMED(_words)];
    frame[0] = NAMED(_leaf)(micros);
    return calls++ == 0 ? frame[0] : 0;
}
