/* A JIT with two functions, outer and inner, that it names afresh on each command and then runs:
 * drive -> outer_N -> inner_N -> leaf_0 or leaf_1, by whether N is even. */
#include "tests/programs/commands.h"
#include "tests/programs/runtimes/jit_object.h"

#include <pprofd.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { SLOT_BYTES = 64, FUNCTIONS = 2, CROWD = 3000 };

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
static struct entry *older_entries;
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

/* A map that is written afresh takes the old one's place at once, so that it is never seen empty.
 */
static long write_map(long round, bool afresh)
{
    char path[64], draft[sizeof path + 8];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    (void)snprintf(draft, sizeof draft, "%s.new", path);
    FILE *const file = afresh ? fopen(draft, "w") : fopen(path, "a");
    CHECK(file, "cannot write %s", path);
    for (size_t i = 0; i < FUNCTIONS; i++)
        (void)fprintf(file, "%lx %x %s_%ld\n", (uintptr_t)slots + i * SLOT_BYTES, SLOT_BYTES,
                      names[i], round);
    return fclose(file) || (afresh && rename(draft, path));
}

static long append(long round)
{
    return write_map(round, false) + unnamed(round);
}

static long rewrite(long round)
{
    return write_map(round, true) + unnamed(round);
}

static long dump(long round)
{
    return write_map(round, true);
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

static long mangled(long round)
{
    return pprofd_name_code(slots, SLOT_BYTES, "_ZN5query4scanIiEEvT_") +
           pprofd_name_code(slots + SLOT_BYTES, SLOT_BYTES, "_RNvCs1234_5query6filter") +
           unnamed(round);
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
    __jit_debug_descriptor.first = older_entries;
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

/* Makes the list slow to read. */
static long crowd(NO_ARGUMENT)
{
    static struct entry entries[CROWD];
    for (size_t i = 0; i < CROWD; i++) {
        entries[i] = (struct entry){older_entries, NULL, &entries[i], sizeof *entries};
        older_entries = &entries[i];
    }
    return 0;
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
        {"gdb", gdb},         {"fork", in_child}, {"milliseconds", set_milliseconds},
        {"mangled", mangled}, {"crowd", crowd}};
    slots = mmap(NULL, (size_t)FUNCTIONS * SLOT_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(slots != MAP_FAILED, "no executable memory");
    return obey(commands, sizeof commands / sizeof *commands);
}
