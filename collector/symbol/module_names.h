/* Everything that can name code in one module, asked in order of trust: DWARF and symbol tables,
 * then PLT stubs, then the unwind table. Files are opened and indexes built when first needed. */
#pragma once

#include "collector/symbol/debug_info.h"
#include "collector/symbol/debug_search.h"
#include "collector/symbol/symbol_table.h"
#include "collector/symbol/symbolizer.h"

/* What is known of a module's file even while its indexes are not kept. */
struct module_history {
    uint64_t identity;
    uint64_t stamp;
    struct debug_link link;
    bool unreadable; /* the last attempt to open the file failed */
};

struct resolution {
    struct source_frame frames[INLINED_FRAMES_MAX]; /* each with a name */
    uint32_t count;
    bool is_stub;    /* the one frame is a PLT stub that leads to the function named */
    bool is_unnamed; /* the last frame is a file name and an offset */
    bool hurried;
    bool provisional; /* something that may pass made it poorer */
    char outermost[SYMBOL_NAME_MAX];
};

struct module_names;

/* `history` must outlive it. */
struct module_names *module_names_new(struct module_history *history, module_opener *open_module,
                                      void *context);
/* The strings are valid until the next call. */
void module_names_resolve(struct module_names *names, const struct module_info *module,
                          uint64_t offset, int64_t deadline_ns, struct resolution *resolution);
/* Closes the files, and drops the indexes of compilation units if the module is over `budget`. */
void module_names_close(struct module_names *names, size_t budget);
size_t module_names_bytes(const struct module_names *names);
void module_names_free(struct module_names *names);
