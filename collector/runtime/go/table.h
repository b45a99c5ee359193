/* The table of functions that Go's linker leaves for the runtime (.gopclntab), which stripping
 * keeps. This reads its two formats since Go 1.18. Addresses are the file's own. */
#pragma once

#include "collector/runtime/go/file.h"

struct go_table {
    struct go_file file;
    uint64_t module_data;      /* the runtime's description of the module */
    bool has_start_lines;      /* the format of 1.20 and later */
    uint8_t instruction_bytes; /* the unit of lengths of code */
    uint64_t text;             /* what functions' entries are relative to */
    uint64_t text_limit;
    uint64_t function_count;
    uint64_t functions;
    uint64_t function_names;
    uint64_t units;
    uint64_t file_names;
    uint64_t value_tables;
};

enum { GO_FUNCTION_IS_TOP = 1, GO_FUNCTION_WRITES_SP = 2 };

struct go_function {
    uint64_t index;
    uint64_t entry;
    uint64_t limit; /* with its padding */
    uint32_t name;
    uint32_t unit;
    uint32_t start_line; /* or 0 */
    uint32_t flags;
    /* Tables of values by address, or 0. */
    uint32_t frame_sizes;
    uint32_t files;
    uint32_t lines;
    uint32_t inlined_indexes;
    uint32_t inlined_calls; /* what those index, as an offset into the functions' data */
};

/* Searches the file's data, and returns the address of the module's description. 0 if there is
 * none in a known format. */
uint64_t go_table_find(struct go_file *file);
/* Its `file` is open. */
bool go_table_open(struct go_table *table, uint64_t module_data);

bool go_function_at(struct go_table *table, uint64_t address, struct go_function *function);
bool go_function_by_index(struct go_table *table, uint64_t index, struct go_function *function);
bool go_function_name(struct go_table *table, uint32_t name, char *text, size_t size);

/* One of a function's tables, row by row. */
struct go_values {
    uint64_t start;
    uint64_t limit;
    int32_t value;

    struct go_table *table;
    uint64_t function_limit;
    uint64_t next; /* in the file; 0 at the end */
    uint32_t rows;
};

struct go_values go_values_begin(struct go_table *table, const struct go_function *function,
                                 uint32_t which);
bool go_values_next(struct go_values *values);
/* -1 where it has none. */
int32_t go_value_at(struct go_table *table, const struct go_function *function, uint32_t which,
                    uint64_t address);
