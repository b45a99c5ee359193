/* Everything that can name code in one module, asked in order of trust: a runtime's own table,
 * DWARF and symbol tables, then PLT stubs, symbols with no size and the unwind table. Files are
 * opened and indexes built when first needed. */
#pragma once

#include "collector/symbol/debug_info.h"
#include "collector/symbol/debug_search.h"
#include "collector/symbol/symbol_table.h"
#include "collector/symbol/symbolizer.h"

/* What all of a symbolizer's modules share. */
struct names_context {
    module_opener *open_module;
    void *opener_context;
    int proc; /* /proc, or -1 */
    struct budget *budget;
};

/* What is known of a module's file even while its indexes are not kept. */
struct module_history {
    uint64_t identity;
    uint64_t stamp;
    struct debug_link link;
    struct missing_file missing; /* that some answer was given without */
};

struct resolution {
    /* Innermost first. Each has a system name, and a null `name` if that is yet to be demangled. */
    struct symbol_line lines[INLINED_FRAMES_MAX];
    uint32_t count;
    bool is_stub; /* the one line is a PLT stub that leads to the function named */
    enum shortfall shortfall;
    char outermost[SYMBOL_NAME_MAX];
};

struct module_names;

/* Both arguments must outlive it. */
struct module_names *module_names_new(const struct names_context *context,
                                      struct module_history *history);
/* The strings are valid until the next call. */
void module_names_resolve(struct module_names *names, const struct module_info *module,
                          uint64_t offset, int64_t deadline_ns, struct resolution *resolution);
/* The name that needs no file: the module's, and an offset. */
void resolution_by_offset(const struct module_info *module, uint64_t offset,
                          struct resolution *resolution);

/* Closes the files, and keeps all that was read from them. */
void module_names_close_files(struct module_names *names);
/* Keeps only the indexes, and not those of compilation units if it would be over `bytes_max`. */
void module_names_unload(struct module_names *names, size_t bytes_max);
size_t module_names_bytes(const struct module_names *names);
void module_names_free(struct module_names *names);
