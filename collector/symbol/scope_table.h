/* A unit's functions and the calls inlined into them, gathered in one pass over its entries. */
#pragma once

#include "collector/symbol/dwarf_values.h"

#define NO_FILE UINT32_MAX

struct scope {
    uint32_t entry; /* its offset in the unit */
    uint32_t first_range;
    uint32_t end; /* the first scope after this one that is not inside it */
    uint32_t call_file;
    uint32_t call_line;
    uint16_t call_column;
    bool inlined;
    bool has_recursion; /* of a function: some function in it is seen to call itself */
    /* The caller's to fill in. */
    const struct function *function;
};

struct scope_table {
    struct array scopes;          /* each followed by those inside it */
    struct range_table inlined;   /* unsorted: in the order of their scopes */
    struct range_table functions; /* values are scopes */
};

/* Fills a zeroed table. */
void scope_table_read(struct scope_table *table, struct unit *unit, uint64_t code_start);
/* The scopes that hold an address, outermost first; returns how many. */
size_t scope_table_find(const struct scope_table *table, uint64_t address, struct scope **scopes,
                        size_t capacity);
void scope_table_free(struct scope_table *table);
