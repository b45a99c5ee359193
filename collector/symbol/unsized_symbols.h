/* Symbols with no size, as assembly often has. One stands for the code that follows it, as far as
 * the next symbol, the end of its section, or an edge of a function in the unwind table. In a
 * stripped file the next function may have no symbol, so there it also ends where its code does. */
#pragma once

#include "collector/symbol/symbol_table.h"

/* Zero it, and set the budget of `reaches`. */
struct unsized_symbols {
    bool read;
    bool is_stripped; /* for the caller to set: the tables have only what the file exports */
    /* How far each could reach before a symbol with a size. A value is a table's index, above a
     * symbol's number. */
    struct range_table reaches;
};

/* The name for an address that no symbol with a size covers; or -ENOENT or -ENOMEM. `tables` are
 * all of the module's, and `functions` those of its unwind table. */
int unsized_symbols_find(struct unsized_symbols *unsized, const struct symbol_table *tables,
                         size_t table_count, const struct range_table *functions, uint64_t address,
                         char name[SYMBOL_NAME_MAX]);
