/* Frames that only 32-bit ARM has. Each command stays in its own for so many milliseconds of CPU.
 * The functions are short, so that many samples land in their prologues and epilogues. */
#include "tests/programs/commands.h"

#include <alloca.h>
#include <math.h>
#include <regex.h>
#include <stdarg.h>
#include <ucontext.h>

static volatile int sink;

NOINLINE static void repeat(void (*body)(int), long milliseconds)
{
    struct cpu_time time = cpu_time_begin((double)milliseconds / 1000);
    do
        for (int i = 0; i < 100; i++)
            body(i);
    while (cpu_time_is_left(&time));
}

NOINLINE static void leaf(int n)
{
    sink = n;
}

NOINLINE static void leaf_with_locals(int n)
{
    volatile int locals[40];
    locals[n % 40] = n;
    sink = locals[n % 40];
}

NOINLINE static void shrink_wrapped(int n)
{
    if (n % 2 == 0)
        return;
    leaf(n);
    sink = n;
}

NOINLINE static void variadic(int count, ...)
{
    va_list arguments;
    va_start(arguments, count);
    leaf(va_arg(arguments, int));
    va_end(arguments);
}

NOINLINE static void sometimes_alloca(int n)
{
    volatile char *const block = n % 2 ? alloca((size_t)n + 1) : (volatile char *)&sink;
    leaf(n);
    block[0] = 1;
}

/* Its frame pointer must be restored by its callees, and its own frame is found from that. */
NOINLINE static void around_alloca(int n)
{
    volatile char block[n + 1];
    block[n] = 1;
    sometimes_alloca(block[n] + n);
    shrink_wrapped(n);
    block[0] = 1;
}

NOINLINE static void large_frame(int n)
{
    volatile uint8_t block[5000];
    block[n] = 1;
    leaf(n);
    sink = block[n];
}

NOINLINE static void with_doubles(int n)
{
    const double kept = n * 1.5 + sink;
    leaf(n);
    sink = (int)(kept * sink);
}

NOINLINE static void with_switch(int n)
{
    switch (n % 6) {
    case 0:
        sink += 3;
        break;
    case 1:
        leaf(n);
        break;
    case 2:
        leaf_with_locals(n);
        break;
    case 3:
        sink ^= n;
        break;
    case 4:
        sink *= n;
        break;
    default:
        return;
    }
    sink = n;
}

NOINLINE static void with_computed_goto(int n)
{
    static const void *const handlers[] = {&&add, &&call, &&add, &&end};
    static volatile int first;
    const void *const *next = handlers + first;
    goto **next++;
add:
    sink += n;
    goto **next++;
call:
    leaf(n);
    goto **next++;
end:
    sink = n;
}

/* A call from either instruction set to the other. */
NOINLINE __attribute__((target("arm"))) static void in_arm(int n)
{
    leaf(n);
    sink = n;
}

NOINLINE __attribute__((target("thumb"))) static void in_thumb(int n)
{
    in_arm(n);
    sink = n;
}

NOINLINE static void shapes(int n)
{
    leaf_with_locals(n);
    variadic(1, n);
    around_alloca(n);
    large_frame(n);
    with_doubles(n);
    with_switch(n);
    with_computed_goto(n);
    in_thumb(n);
    sink = n;
}

NOINLINE static int compare(const void *left, const void *right)
{
    return strcmp(left, right);
}

NOINLINE static void library(int n)
{
    static regex_t pattern;
    char lines[4][64];
    CHECK(pattern.re_nsub || regcomp(&pattern, "([0-9]+) [a-z]*\\.", REG_EXTENDED) == 0, "regcomp");
    for (int i = 0; i < COUNT(lines); i++)
        (void)snprintf(lines[i], sizeof lines[i], "%f %s %lld", sin(n + i), "text", 1LL << n % 60);
    qsort(lines, COUNT(lines), sizeof lines[0], compare);
    sink = (int)strtod(lines[0], NULL) + regexec(&pattern, lines[1], 0, NULL, 0);
    char *const volatile copy = strdup(lines[2]);
    free(copy);
}

/* With LD_BIND_NOT set, every call goes through the PLT's header and the lazy binder. */
NOINLINE static void binder(int n)
{
    sink = n + pthread_getconcurrency();
}

NOINLINE static void busy(void)
{
    spin(20);
}

NOINLINE static void handler(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    busy();
    sink = number;
}

/* The kernel's frame has a siginfo only if the handler asks for one. */
NOINLINE static void signals(int n)
{
    static char stack[64 << 10];
    const int flags = (n & 1 ? SA_SIGINFO : 0) | (n & 2 ? SA_ONSTACK : 0);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = handler, .sa_flags = flags}, NULL);
    sink = raise(SIGUSR1);
}

NOINLINE static void in_context(void)
{
    busy();
    sink = 0;
}

NOINLINE static void contexts(int n)
{
    static char stack[64 << 10];
    static ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, in_context, 0);
    sink = n + swapcontext(&outer, &inner);
}

#define COMMAND(body)                                                                              \
    NOINLINE static long run_##body(long milliseconds)                                             \
    {                                                                                              \
        repeat(body, milliseconds);                                                                \
        return 0;                                                                                  \
    }
COMMAND(shapes)
COMMAND(library)
COMMAND(binder)
COMMAND(signals)
COMMAND(contexts)

int main(void)
{
    static const struct command commands[] = {
        {"shapes", run_shapes},   {"library", run_library},   {"binder", run_binder},
        {"signals", run_signals}, {"contexts", run_contexts},
    };
    return obey(commands, COUNT(commands));
}
