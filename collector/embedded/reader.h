/* libunwind, in a module of its own. Loading it takes longer than all the rest of a start, and most
 * executed children end before they need it, so they leave it to the collector. */
#pragma once

#include "collector/unwind/tables.h"

/* Loads the module when it is first used. */
extern const struct table_reader reader_on_demand;

/* Whether the collector may call the loader, and so malloc, while the host runs. */
bool reader_can_wait(void);
int reader_load(struct reason *why);
/* On the collector: loads it, or tells the user once that it cannot. */
void reader_require(void);
bool reader_is_loaded(void);

/* The one symbol that tables.so exports. */
EXPORT const struct table_reader *pprofd_tables_module(void);
#define TABLES_MODULE_SYMBOL "pprofd_tables_module"
