/* A JIT with two functions, outer and inner, that it names afresh on each command and then runs:
 * drive -> outer_N -> inner_N -> leaf_0 or leaf_1, by whether N is even. */
#include "tests/programs/commands.h"
#include "tests/programs/runtimes/jit_object.h"

#include <pprofd.h>
#include <sys/mman.h>

enum { SLOT_BYTES = 64, FUNCTIONS = 2 };

struct entry {
    struct entry *next, *previous;
    const void *object;
    uint64_t size;
};

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
volatile struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {.version = 1};

static const char *const names[FUNCTIONS] = {"outer", "inner"};
static uint8_t *slots;
static volatile double seconds = 0.15;

__attribute__((noinline)) static void leaf_0(void)
{
    burn(seconds);
    __asm__ volatile("");
}

__attribute__((noinline)) static void leaf_1(void)
{
    burn(seconds);
    __asm__ volatile("nop");
}

static void emit(const uint8_t *code, size_t size)
{
    for (size_t i = 0; i < FUNCTIONS; i++)
        memcpy(slots + i * SLOT_BYTES, code, size);
    __builtin___clear_cache((char *)slots, (char *)slots + (size_t)FUNCTIONS * SLOT_BYTES);
}

__attribute__((noinline)) static long drive(long round)
{
    ((void (*)(void *, void (*)(void)))slots)(slots + SLOT_BYTES, round % 2 ? leaf_1 : leaf_0);
    __asm__ volatile("");
    return 0;
}

static long unnamed(long round)
{
    emit(code_with_frame_pointer, sizeof code_with_frame_pointer);
    return drive(round);
}

static long write_map(long round, const char *mode)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *const file = fopen(path, mode);
    CHECK(file, "cannot write %s", path);
    for (size_t i = 0; i < FUNCTIONS; i++)
        (void)fprintf(file, "%lx %x %s_%ld\n", (uintptr_t)slots + i * SLOT_BYTES, SLOT_BYTES,
                      names[i], round);
    return fclose(file);
}

static long append(long round)
{
    return write_map(round, "a") + unnamed(round);
}

static long rewrite(long round)
{
    return write_map(round, "w") + unnamed(round);
}

static long dump(long round)
{
    return write_map(round, "w");
}

static long call(long round)
{
    char name[32];
    for (size_t i = 0; i < FUNCTIONS; i++) {
        (void)snprintf(name, sizeof name, "%s_%ld", names[i], round);
        CHECK(pprofd_name_code(slots + i * SLOT_BYTES, SLOT_BYTES, name) == 0, "refused");
    }
    return unnamed(round);
}

static long forget(long round)
{
    return pprofd_name_code(slots, (size_t)FUNCTIONS * SLOT_BYTES, NULL) + unnamed(round);
}

/* The entries and objects are always at the same addresses, as malloc would have it. */
static long gdb(long round)
{
    static const enum pointer_encoding encodings[] = {POINTER_ABSOLUTE, POINTER_IN_TEXT,
                                                      POINTER_RELATIVE};
    static struct jit_object objects[FUNCTIONS];
    static struct entry entries[FUNCTIONS];
    __jit_debug_descriptor.first = NULL;
    emit(code_without_frame_pointer, sizeof code_without_frame_pointer);
    for (size_t i = 0; i < FUNCTIONS; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "%s_%ld", names[i], round);
        write_object(&objects[i], (uintptr_t)&objects[i], (uintptr_t)slots + i * SLOT_BYTES, name,
                     encodings[round % 3]);
        entries[i] =
            (struct entry){__jit_debug_descriptor.first, NULL, &objects[i], sizeof *objects};
        __sync_synchronize();
        __jit_debug_descriptor.first = __jit_debug_descriptor.relevant = &entries[i];
    }
    return drive(round);
}

static long set_milliseconds(long milliseconds)
{
    seconds = (double)milliseconds / 1000;
    return 0;
}

static long in_child(long round)
{
    const pid_t child = fork();
    if (child == 0)
        exit((int)drive(round));
    return waitpid(child, NULL, 0);
}

int main(void)
{
    static const struct command commands[] = {
        {"unnamed", unnamed}, {"append", append}, {"rewrite", rewrite},
        {"dump", dump},       {"call", call},     {"forget", forget},
        {"gdb", gdb},         {"fork", in_child}, {"milliseconds", set_milliseconds}};
    slots = mmap(NULL, (size_t)FUNCTIONS * SLOT_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(slots != MAP_FAILED, "no executable memory");
    return obey(commands, sizeof commands / sizeof *commands);
}
