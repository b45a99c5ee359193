/* The GDB JIT interface: a list, in the runtime's memory, of ELF objects that describe generated
 * code. A debugger stops the process when it changes; we read it while it does, and trust none of
 * it. */
#pragma once

#include "collector/runtime/generated/code_map.h"
#include "collector/unwind/loose_tables.h"

#define GDB_JIT_SYMBOL "__jit_debug_descriptor"

enum { GDB_OBJECTS_MAX = 1 << 16, GDB_OBJECT_BYTES_MAX = 32 << 20 };

struct gdb_descriptor {
    uint32_t version;
    uint32_t action;
    uintptr_t relevant_entry;
    uintptr_t first_entry;
};

struct gdb_entry {
    uintptr_t next;
    uintptr_t previous;
    uintptr_t object;
    uint64_t object_size;
};

/* Zero it and set the first four members. */
struct gdb_jit {
    struct code_map *names;
    struct loose_tables *tables;
    /* Copies all of a piece of the runtime's memory, or returns false. */
    bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
    void *context;

    struct buffer objects; /* by owner */
    uint32_t *slots;       /* a hash table of `objects` */
    uint32_t last_owner;
    bool has_tables; /* some object has had one */
};

/* Brings names and tables up to date with the lists at these descriptors. Whatever has changed did
 * so within `changed`. */
void gdb_jit_follow(struct gdb_jit *jit, const uint64_t *descriptors, size_t count,
                    struct time_span changed);
/* The same for only the new objects at the front of each list, which is where runtimes add them.
 * Its cost does not grow with the lists. */
void gdb_jit_take_new(struct gdb_jit *jit, const uint64_t *descriptors, size_t count,
                      struct time_span changed);
/* Ends every object's names, for when the lists will no longer be followed. */
void gdb_jit_end_all(struct gdb_jit *jit, int64_t now_ns);
void gdb_jit_free(struct gdb_jit *jit);
