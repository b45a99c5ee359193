/* Functions that GCC inlines into themselves, since they do call themselves. */
volatile long sink;

long walk(long depth)
{
    if (depth < 2)
        return sink;
    return walk(depth - 1) * walk(depth - 2);
}

/* clang-format off */
long one_line(long n) { return n < 2 ? sink : one_line(n - 1) * one_line(n - 3); }
/* clang-format on */

#define DEFINE(name)                                                                               \
    long name(long n)                                                                              \
    {                                                                                              \
        return n < 2 ? sink : name(n - 1) * name(n - 4);                                           \
    }
DEFINE(from_macro)
