/* The link namespace that holds the modules with libraries, and a second copy of the C library.
 * The host's symbols cannot replace theirs, and the host is never given one of their libraries.
 * One thread at a time may load. */
#pragma once

#include "collector/base/common.h"

/* Loads the module `name` from a directory, and gives the address of a symbol in it; or null. The
 * namespace is made the first time, and lasts as long as the process. The loader calls the host's
 * malloc. */
void *namespace_load(const char *directory, const char *name, const char *symbol,
                     struct reason *why);

/* Each thread calls this before it calls into a module. The host's C library starts the threads,
 * and so only its own character tables are set up for them. */
void namespace_enter(void);
