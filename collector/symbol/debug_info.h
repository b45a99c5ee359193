/* Inlined frames, files and lines from one module's DWARF. A compilation unit is read when an
 * address first falls in it, into an index that is much smaller than the unit. */
#pragma once

#include "collector/symbol/debug_search.h"
#include "collector/symbol/shortfall.h"

enum { INLINED_FRAMES_MAX = 128 };

struct source_frame {
    const char *name;     /* mangled if the compiler recorded that; null if unknown */
    const char *readable; /* or null, if demangling the symbol does as well */
    const char *file;     /* or null */
    uint32_t line;
    uint32_t start_line;
};

struct debug_info;

bool debug_info_present(const struct image *image);
/* The images must outlive it, and be open during look-ups. The supplement's may be absent; split
 * DWARF is opened in the same way as it was, and charged to the same budget. With no path, it is
 * not looked for. */
struct debug_info *debug_info_new(const struct image *image, const struct debug_file *supplement,
                                  const char *module_path);
/* Returns the number of frames, innermost first, valid until the next call. Only the last can lack
 * a name. If something could not be read, the reason is added to `shortfall`. */
size_t debug_info_find(struct debug_info *info, uint64_t address, int64_t deadline_ns,
                       struct source_frame frames[INLINED_FRAMES_MAX], enum shortfall *shortfall);

/* Questions about code that several functions may share. Each returns 1 for yes, 0 for no, or
 * -ETIME, -ENOMEM or -EMFILE. The frames that were last found stay valid, unless
 * debug_info_drops has risen. */
enum debug_question {
    /* Does a function that has an entry of its own hold the address? */
    DEBUG_IS_DESCRIBED,
    /* Is the function there written in Rust? */
    DEBUG_IS_RUST,
    /* Does its unit define the function that has `symbol`, even with no code? */
    DEBUG_UNIT_DEFINES,
    /* Do the lines of more than one function start there? */
    DEBUG_STARTS_SEVERAL,
};
int debug_info_ask(struct debug_info *info, enum debug_question question, uint64_t address,
                   const char *symbol, int64_t deadline_ns);
/* How often the units' indexes have been dropped. */
uint64_t debug_info_drops(const struct debug_info *info);

/* Closes any file of split DWARF. */
void debug_info_close_files(struct debug_info *info);
/* Lets go of all but the indexes. */
void debug_info_unload(struct debug_info *info);
/* Also drops the units' indexes, keeping only the means to find a unit quickly. */
void debug_info_shrink(struct debug_info *info);
void debug_info_free(struct debug_info *info);
