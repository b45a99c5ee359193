/* Unwind tables that come with no search table: those of static executables, and of generated
 * code. Each function's entry is copied from its .eh_frame section into a small table of its own,
 * with absolute addresses, so that the section need not last and libunwind meets no encoding that
 * it lacks. They are searched only on a miss in the rule cache. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/unwind/tables.h"

enum { LOOSE_TABLES_BYTES_MAX = 64 << 20 };

struct eh_frame_section {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;      /* of the section, for pointers relative to themselves */
    uint64_t text_address; /* for pointers relative to the code */
    uint64_t bias;         /* added to every function's address */
};

/* A zeroed set is empty. */
struct loose_tables {
    struct buffer functions; /* oldest first */
    struct buffer bytes;
    size_t removed;
};

/* Adds what can be understood of a section, and returns how many functions that was. `owner` is
 * any number but 0. */
size_t loose_tables_add(struct loose_tables *set, const struct eh_frame_section *section,
                        uint64_t owner);
/* Adds the one function at an address from a .debug_frame section. False if that has none. */
bool loose_tables_add_debug_frame(struct loose_tables *set, const struct eh_frame_section *section,
                                  uint64_t address);
/* `owners` are in rising order. */
void loose_tables_remove(struct loose_tables *set, const uint64_t *owners, size_t owner_count);
/* The table of the newest function at an address. Valid until the set changes. */
bool loose_tables_find(const struct loose_tables *set, uint64_t address,
                       struct unwind_tables *tables);
void loose_tables_free(struct loose_tables *set);
