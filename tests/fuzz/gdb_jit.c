/* The GDB JIT interface: a sound list of three objects is damaged as the input says, three bytes
 * for each change, and read again now and then. Whatever tables come of it go to libunwind. */
#include "collector/runtime/generated/gdb_jit.h"
#include "tests/programs/runtimes/jit_object.h"

#include <assert.h>

enum { OBJECTS = 3, BASE = 0x10000, CODE = 0x400000, CODE_STEP = 0x100, LOOK_AGAIN = 0xff };

static struct memory {
    struct gdb_descriptor descriptor;
    struct gdb_entry entries[OBJECTS];
    struct jit_object objects[OBJECTS];
} memory;

static uint64_t address_of(const void *member)
{
    return BASE + (uint64_t)((const char *)member - (const char *)&memory);
}

static bool read_memory(void *context, uint64_t address, void *bytes, size_t size)
{
    (void)context;
    if (size > sizeof memory || address - BASE > sizeof memory - size)
        return false;
    memcpy(bytes, (const char *)&memory + (address - BASE), size);
    return true;
}

static void make_list(void)
{
    static const enum pointer_encoding encodings[OBJECTS] = {POINTER_ABSOLUTE, POINTER_IN_TEXT,
                                                             POINTER_RELATIVE};
    memory.descriptor = (struct gdb_descriptor){.version = 1};
    for (size_t i = 0; i < OBJECTS; i++) {
        struct jit_object *const object = &memory.objects[i];
        write_object(object, address_of(object), CODE + i * CODE_STEP, "function", encodings[i]);
        memory.entries[i] = (struct gdb_entry){memory.descriptor.first_entry, 0, address_of(object),
                                               sizeof *object};
        memory.descriptor.first_entry = address_of(&memory.entries[i]);
    }
}

static void count_rule(void *count, uint64_t start, uint64_t limit, const struct rule *rule)
{
    (void)start, (void)limit, (void)rule;
    ++*(size_t *)count;
}

/* Returns how many of the functions have both a name and rules. */
static size_t look(struct gdb_jit *jit, int64_t now_ns)
{
    gdb_jit_follow(jit, (const uint64_t[]){BASE}, 1, (struct time_span){now_ns - 1, now_ns});
    size_t known = 0;
    for (uint64_t address = CODE + 1; address < CODE + OBJECTS * CODE_STEP; address += CODE_STEP) {
        struct unwind_tables tables;
        size_t rules = 0;
        if (loose_tables_find(jit->tables, address, &tables))
            table_reader_get()->learn(&tables, address, count_rule, &rules);
        known += code_map_find(jit->names, address, now_ns) && rules > 0;
    }
    return known;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct code_map names = {0};
    struct loose_tables tables = {0};
    struct gdb_jit jit = {&names, &tables, .read = read_memory};
    int64_t now_ns = 1;
    make_list();
    for (size_t i = 0; i + 3 <= size; i += 3) {
        if (data[i] == LOOK_AGAIN)
            look(&jit, now_ns += 600000000);
        else
            ((uint8_t *)&memory)[(data[i] << 8 | data[i + 1]) % sizeof memory] ^= data[i + 2];
    }
    const size_t known = look(&jit, now_ns + 1);
    assert(size >= 3 || known == OBJECTS);
    gdb_jit_free(&jit);
    loose_tables_free(&tables);
    code_map_free(&names);
    return 0;
}
