/* libunwind, in a module of its own. Loading it takes longer than all the rest of a start, and most
 * executed children end before they need it, so they leave it to the collector. */
#pragma once

#include "collector/unwind/tables.h"

struct agent;

struct reader {
    struct agent *agent;
    const struct table_reader *_Atomic loaded;
    bool failed; /* to load, and the user has been told */
    bool warned; /* that libunwind misreads tables */
};

/* As in struct table_reader. The first loads the module if need be. */
int reader_learn(struct reader *reader, const struct unwind_tables *tables, uint64_t address,
                 rule_receiver *receive, void *context);
int reader_step(struct reader *reader, const struct unwind_tables *tables, struct cursor *cursor,
                struct stack_view *stack);

/* Whether the collector may call the loader, and so malloc, while the host runs. */
bool reader_may_load_late(void);
int reader_load(struct reader *reader, struct reason *why);
/* On the collector: loads it, or tells the user once that it cannot. */
void reader_require(struct reader *reader);
bool reader_is_loaded(const struct reader *reader);

/* The one symbol that tables.so exports. */
EXPORT const struct table_reader *pprofd_tables_module(void);
#define TABLES_MODULE_SYMBOL "pprofd_tables_module"
