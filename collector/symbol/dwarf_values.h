/* What an entry's attributes mean: numbers, strings, references and addresses, wherever their
 * forms say that they are kept. A failure's cause is left in the file's job. */
#pragma once

#include "collector/symbol/dwarf_file.h"
#include "collector/symbol/pool.h"
#include "collector/symbol/range_table.h"

/* An entry's place, which survives the closing of its unit. */
struct entry_place {
    struct dwarf_file *file;
    uint64_t offset;
};

uint64_t entry_number(const struct entry *entry, enum attribute attribute, uint64_t otherwise);
/* A copy in `pool`, cut short at SYMBOL_NAME_MAX; or null. */
const char *unit_string(struct unit *unit, const struct dwarf_value *value, struct pool *pool);
const char *entry_string(struct unit *unit, const struct entry *entry, enum attribute attribute,
                         struct pool *pool);
/* False if it has no such reference, or one that cannot be followed. */
bool entry_reference(const struct unit *unit, const struct entry *entry, enum attribute attribute,
                     struct entry_place *place);
/* Where an entry's next sibling starts, if it says so; otherwise 0. */
uint64_t entry_sibling(const struct unit *unit, const struct entry *entry);
struct skeleton unit_as_skeleton(struct unit *unit);
/* Adds an entry's live ranges to a table; returns whether there were any. */
bool entry_add_ranges(struct unit *unit, const struct entry *entry, uint64_t code_start,
                      struct range_table *table, uint32_t value);

/* A linker leaves the DWARF of a function that it discarded, at an address near 0 or near -1. */
static inline bool is_live_code(uint64_t address, uint64_t code_start)
{
    return address >= code_start && address < UINT64_C(1) << FRAME_OFFSET_BITS;
}
