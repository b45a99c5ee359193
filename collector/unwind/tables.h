/* Reads unwind tables, with libunwind's remote interface, which sees memory only through the
 * functions given here. Never called in a signal handler, and by one thread at a time. */
#pragma once

#include "collector/unwind/walker.h"

struct debug_frame_source;

/* One module's tables. Addresses are those in the profiled process. */
struct unwind_tables {
    uint64_t start; /* of all that `read` can reach */
    uint64_t limit;
    uint64_t search_base;  /* what the search table's entries are relative to */
    uint64_t search_table; /* as in .eh_frame_hdr: pairs of 32-bit offsets, in order */
    uint64_t search_count;
    bool (*read)(void *context, uint64_t address, uint64_t *word);
    void *context;
    const struct debug_frame_source *debug_frame; /* for functions that those lack; or null */
};

typedef void rule_receiver(void *context, uint64_t start, uint64_t limit, const struct rule *rule);

struct table_reader {
    /* Gives every rule of the function at `address`. -ENOENT if it has no table, -EINVAL if the
     * table is malformed, and -ENOTSUP for TABLES_MISREAD. */
    int (*learn)(const struct unwind_tables *tables, uint64_t address, rule_receiver *receive,
                 void *context);
    /* Moves a cursor over a frame whose rule is irregular. Ends as walker_step does. */
    int (*step)(const struct unwind_tables *tables, struct cursor *cursor,
                struct stack_view *stack);
};

/* Null when there is no memory. The first call uses malloc, as does reading a compressed
 * .debug_frame; nothing else here does. */
const struct table_reader *table_reader_get(void);

/* How the installed libunwind reads a table whose rules are known. */
enum table_support {
    TABLES_UNTESTED,
    TABLES_SUPPORTED,
    TABLES_UNFILTERED, /* rightly, but arch_filter_table cannot be applied */
    TABLES_MISREAD,    /* wrongly, so it is not used */
};

#define TABLES_MISREAD_TEXT "the installed libunwind misreads a known unwind table"

/* Tests it once, after table_reader_get. The reader does so before its first table, and not on
 * loading, since libunwind opens descriptors when it is first used. */
enum table_support table_reader_support(void);
