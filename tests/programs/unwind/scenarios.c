/* The scenarios. Build without position independence and with -z norelro, for the sake of `plt`,
 * and without sibling calls, so that every call keeps its frame. */
#include "tests/programs/unwind/scenarios.h"

#include "tests/hosts/host.h"

#include <alloca.h>
#include <dlfcn.h>
#include <link.h>
#include <setjmp.h>
#include <stdatomic.h>

enum { DEEP_FRAMES = 500, TOO_DEEP_FRAMES = 3000, LARGE_FRAME_BYTES = 100000 };

/* In library.c. */
void library_a_enter(void (*callback)(void));
void library_a_nothing(void);

static atomic_bool stopping;
static pthread_t thread;
static sigjmp_buf escape;

NOINLINE static void leaf(void)
{
    while (!stopping)
        spin(20);
}

NOINLINE static void inner(void)
{
    leaf();
}

NOINLINE static void plain(void)
{
    inner();
}

NOINLINE static void variable_frame(size_t size)
{
    volatile char *block = alloca(size);
    block[0] = block[size - 1] = 1;
    if (size < 1000)
        variable_frame(size * 7);
    else
        inner();
}

NOINLINE static void with_alloca(void)
{
    variable_frame(200);
}

/* On x86-64, GCC describes such a frame with a DWARF expression. */
NOINLINE static void realigned_frame(size_t size)
{
    _Alignas(128) volatile char aligned[128] = {1};
    volatile char *block = alloca(size);
    block[0] = aligned[0];
    inner();
}

NOINLINE static void realigned(void)
{
    realigned_frame(300);
}

NOINLINE static void large_frame(void)
{
    volatile char block[LARGE_FRAME_BYTES] = {1};
    inner();
    block[1] = block[0];
}

NOINLINE __attribute__((noreturn)) static void never_returns(void)
{
    leaf();
    pthread_exit(NULL);
}

/* Its return address lies past its last instruction. */
NOINLINE static void last_call(void)
{
    never_returns();
}

NOINLINE static void library(void)
{
    library_a_enter(leaf);
}

NOINLINE static void brief_leaf(void)
{
    spin(40000);
}

/* Loads two libraries in turn, which have different frames at the same addresses. */
NOINLINE static void unloaded(void)
{
    void *previous = NULL;
    for (int round = 0; !stopping; round++) {
        void *handle = dlopen(round % 2 ? "libscenario_c.so" : "libscenario_b.so", RTLD_NOW);
        CHECK(handle, "%s", dlerror());
        void *enter = dlsym(handle, round % 2 ? "library_c_enter" : "library_b_enter");
        CHECK(enter, "%s", dlerror());
        if (enter == previous)
            dprintf(STDOUT_FILENO, "same address\n");
        previous = enter;
        ((void (*)(void (*)(void)))enter)(brief_leaf);
        dlclose(handle);
    }
}

NOINLINE static void handler(int number)
{
    leaf();
    siglongjmp(escape, number);
}

NOINLINE static void interrupted(void)
{
    raise(SIGUSR1);
}

/* The signal's address is this function's first, and must not be taken for a return address. */
NOINLINE static void trap_at_entry(void)
{
    __builtin_trap();
}

NOINLINE static void catch_signal(void (*cause)(void), int flags)
{
    const struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGILL, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    if (sigsetjmp(escape, true) == 0)
        cause();
}

NOINLINE static void signal_handler(void)
{
    catch_signal(interrupted, 0);
}

NOINLINE static void signal_at_entry(void)
{
    catch_signal(trap_at_entry, 0);
}

NOINLINE static void signal_on_altstack(void)
{
    static char stack[64 << 10];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    catch_signal(interrupted, SA_ONSTACK);
}

static void dynamic_values(uintptr_t values[DT_NUM])
{
    for (const ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag < DT_NUM)
            values[entry->d_tag] = entry->d_un.d_val;
}

/* The word through which the PLT stub of library_a_nothing jumps. */
static void *_Atomic *jump_slot(void)
{
    uintptr_t values[DT_NUM] = {0};
    dynamic_values(values);
    const size_t stride = values[DT_PLTREL] == DT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
    const ElfW(Sym) *symbols = (const void *)values[DT_SYMTAB];
    for (size_t offset = 0; offset < values[DT_PLTRELSZ]; offset += stride) {
        const ElfW(Rel) *relocation = (const void *)(values[DT_JMPREL] + offset);
        const uint64_t info = relocation->r_info;
        const ElfW(Sym) *symbol =
            &symbols[sizeof(void *) == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info)];
        if (strcmp((const char *)values[DT_STRTAB] + symbol->st_name, "library_a_nothing") == 0)
            return (void *)relocation->r_offset;
    }
    fail(__FILE__, __LINE__, "library_a_nothing has no PLT stub");
}

/* A function's address is here its stub's, so scenario_start makes the stub jump to itself. */
NOINLINE static void plt(void)
{
    library_a_nothing();
}

NOINLINE static void vdso(void)
{
    struct timespec time;
    while (!stopping)
        clock_gettime(CLOCK_MONOTONIC, &time);
}

static void odd(int frames);

NOINLINE static void even(int frames)
{
    odd(frames - 1);
}

NOINLINE static void odd(int frames)
{
    volatile int kept[6] = {frames};
    if (kept[0] > 1)
        even(frames - 1);
    else
        leaf();
}

NOINLINE static void deep(void)
{
    even(DEEP_FRAMES);
}

NOINLINE static void too_deep(void)
{
    even(TOO_DEEP_FRAMES);
}

static const struct scenario {
    const char *name;
    void (*run)(void);
} scenarios[] = {
#define SCENARIO(function)                                                                         \
    {                                                                                              \
#function, function                                                                        \
    }
    SCENARIO(plain),
    SCENARIO(with_alloca),
    SCENARIO(realigned),
    SCENARIO(large_frame),
    SCENARIO(last_call),
    SCENARIO(library),
    SCENARIO(unloaded),
    SCENARIO(signal_handler),
    SCENARIO(signal_at_entry),
    SCENARIO(signal_on_altstack),
    SCENARIO(plt),
    SCENARIO(vdso),
    SCENARIO(deep),
    SCENARIO(too_deep),
};

NOINLINE static void *scenario_thread(void *scenario)
{
    pthread_setname_np(pthread_self(), "scenario");
    ((const struct scenario *)scenario)->run();
    return NULL;
}

void scenario_start(const char *name)
{
    int index = 0;
    while (strcmp(scenarios[index].name, name) != 0)
        CHECK(++index < COUNT(scenarios), "no scenario %s", name);
    stopping = false;
    *jump_slot() = (void *)library_a_nothing;
    thread = spawn(scenario_thread, (void *)&scenarios[index]);
}

void scenario_stop(void)
{
    stopping = true;
    *jump_slot() = dlsym(RTLD_NEXT, "library_a_nothing");
    join(thread);
}
