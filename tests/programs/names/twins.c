/* Identical functions, and aliases, which a symbol table shows in the same way. LINKAGE is that of
 * the twins. With SECOND_UNIT, it is only one more of them. */
#ifndef LINKAGE
#define LINKAGE __attribute__((noinline))
#endif
#define TIMES_8(code) code code code code code code code code

extern volatile long sink;

#define TWIN(name)                                                                                 \
    static inline __attribute__((always_inline)) void name##_step(int i)                           \
    {                                                                                              \
        TIMES_8(TIMES_8(sink += i * sink;))                                                        \
    }                                                                                              \
    LINKAGE void name(int count)                                                                   \
    {                                                                                              \
        for (int i = 0; i < count; i++)                                                            \
            name##_step(i);                                                                        \
    }

#ifdef SECOND_UNIT
TWIN(berry)

/* A unit's last entry in the unwind table is padded, and some linkers compare those too. */
void last(void)
{
    sink = 0;
}
#else
volatile long sink;

TWIN(apple)
#ifdef APART
void berry(int count);
#else
TWIN(berry)
#endif

__attribute__((noinline)) void real(int count)
{
    for (int i = 0; i < count; i++)
        sink ^= i;
}
void __libc_real(int count) __attribute__((alias("real")));
#ifdef WEAK_ALIAS
void weak_name(int count) __attribute__((weak, alias("real")));
#endif
#ifdef STRONG_ALIAS
void strong_name(int count) __attribute__((alias("real")));
#endif

/* A jump that was written as one. */
__attribute__((noinline)) void wrapper(int count)
{
    real(count);
}

int main(int count, char **arguments)
{
    (void)arguments;
    for (;;) {
        apple(count << 12), berry(count << 13), wrapper(count);
        apple(count << 13), berry(count << 12);
    }
}

#define GETTER(name)                                                                               \
    __attribute__((noinline)) long get_##name(void)                                                \
    {                                                                                              \
        return sink + 1;                                                                           \
    }
GETTER(a)
GETTER(b)
GETTER(c)
GETTER(d)
GETTER(e)
GETTER(f)
GETTER(g)
#endif
