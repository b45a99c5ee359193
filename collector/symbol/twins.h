/* Twins are different functions that a compiler or linker found identical, and gave one copy of
 * their code. Aliases are one function's several names. A symbol table shows both in the same way,
 * so this weighs what else the files say. */
#pragma once

#include "collector/symbol/debug_info.h"
#include "collector/symbol/symbol_table.h"

#define TWINS_SEPARATOR " | "

enum linker_kind { LINKER_UNEXAMINED, LINKER_UNKNOWN, LINKER_NEVER_FOLDS, LINKER_MAY_FOLD };

/* What is kept for one module. Zero it, and set the budget of `jumps`. */
struct twins {
    enum linker_kind linker;
    const struct symbol_table *jumps_table; /* that `jumps` was read from, or null */
    struct range_table jumps;
    /* The last answer, since addresses come in order. */
    const struct symbol_table *last_table;
    uint32_t last_symbol;
    bool last_had_debug_info;
    char names[SYMBOL_NAME_MAX];
};

struct twins_sources {
    struct symbol_table *table; /* that has a symbol around the address */
    const struct image *own;
    struct debug_info *debug_info; /* null unless it describes the function there */
    const char *described;         /* the name that it gives that function */
    int64_t deadline_ns;
};

/* If twins share the code at an address, returns 1 and sets `names` to text such as "apple |
 * berry", which is valid until the next call. Otherwise 0, or an error of debug_info_ask. */
int twins_find(struct twins *twins, const struct twins_sources *sources, uint64_t address,
               const char **names);
void twins_free(struct twins *twins);
