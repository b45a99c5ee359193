/* Ruby's variables that it does not export. They are found by what they hold, so a stripped build
 * does as well as any. */
#pragma once

#include "collector/runtime/memory_reader.h"
#include "collector/runtime/ruby/objects.h"

/* Each member is 0 until it has been found. */
struct ruby_globals {
    uint64_t vm;
    uint64_t threads_offset; /* as in struct ruby_load */
    uint64_t symbols;        /* the address of ruby_global_symbols */
};

/* Looks in Ruby's writable segment for those that are missing. Returns whether all are known. */
bool ruby_find_globals(struct ruby_reader reader, struct pprofd_range data,
                       struct ruby_globals *globals);

/* The name of an ID. Returns as ruby_read_string does. */
int ruby_read_symbol(struct ruby_reader reader, const struct ruby_globals *globals, uint64_t id,
                     char *text, size_t size);

/* The result is valid while `storage` is. */
struct ruby_reader ruby_open_memory(struct memory_reader *storage, const struct ruby_layout *layout,
                                    struct process_memory memory);
