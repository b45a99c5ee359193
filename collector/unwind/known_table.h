/* The unwind table of a made-up function, and what a correct reading of it gives. */
#pragma once

#include "collector/unwind/table_filter.h"

enum { KNOWN_ROW_COUNT = 2 };

struct known_table {
    struct unwind_tables tables;
    struct table_program programs[2]; /* the common instructions, and the function's own */
    struct {
        uint64_t start;
        uint64_t limit;
        struct rule rule;
    } rows[KNOWN_ROW_COUNT];
};

extern const struct known_table known_table;
