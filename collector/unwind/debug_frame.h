/* A module's .debug_frame section, which is not loaded, and may be compressed or in a separate
 * debug file. It is read when an address is first found to have no other table. */
#pragma once

#include "collector/unwind/loose_tables.h"
#include "collector/unwind/modules.h"

struct debug_frame_source {
    struct modules *modules;
    struct module *module;
    int root; /* the directory that the process's paths start from, or AT_FDCWD */
    uint64_t bias;
};

/* Adds the table of the function at an address to `set`. False if there is none. */
bool debug_frame_find(const struct debug_frame_source *source, uint64_t address,
                      struct loose_tables *set);
