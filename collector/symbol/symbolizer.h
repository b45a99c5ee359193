/* Turns a module and an offset into names, and remembers the answers. It takes at most a quarter
 * of the memory that the process has to spare. Its libraries use malloc, so it runs only on the web
 * side. One thread at a time. */
#pragma once

#include "collector/channel/frame.h"
#include "collector/symbol/debug_cache.h"
#include "collector/symbol/shortfall.h"

struct symbolizer;

/* One function at an address. Strings are never null, and are whatever bytes the file holds. */
struct symbol_line {
    const char *name;        /* demangled; "libfoo.so+0x1a40" outside every symbol */
    const char *system_name; /* as in the file */
    const char *file;        /* or empty */
    uint32_t line;           /* or 0 */
    uint32_t start_line;     /* or 0 */
};

struct symbol {
    const struct symbol_line *lines; /* innermost inlined function first */
    uint32_t count;                  /* at least 1 */
    enum shortfall shortfall;
};

/* Returns a new descriptor for a module's ELF image, or a negative errno. The file's position is
 * shared, so read it with pread. When the file itself could not be had, the image is made from
 * the loaded segments, each at its file offset, and has no section headers. For a file that has
 * been closed for good, it may give saved names instead: see saved_names.h. */
typedef int module_opener(void *context, uint64_t serial);

/* Null when there is no memory. */
struct symbolizer *symbolizer_new(module_opener *open_module, void *context);
void symbolizer_free(struct symbolizer *symbolizer);

/* Never fails: what cannot be read gives a poorer name. Past `deadline_ns`, on the monotonic
 * clock, new answers come from symbol tables alone, and are worked out again when there is time.
 * A few seconds later still, no file is read at all.
 * Look-ups are cheapest when sorted by module and offset. The result is valid until
 * symbolizer_trim or symbolizer_free. */
struct symbol symbolizer_find(struct symbolizer *symbolizer, const struct module_info *module,
                              uint64_t offset, int64_t deadline_ns);

/* The debug file or supplement without which some of the module's answers were given. */
struct missing_file symbolizer_missing_file(const struct symbolizer *symbolizer,
                                            const struct module_info *module);
/* Makes the next look-ups see whether such files have come into the debuginfod cache. */
void symbolizer_check_cache(struct symbolizer *symbolizer);

/* Call after each batch of look-ups, so that no file is held longer than its module needs. */
void symbolizer_close_files(struct symbolizer *symbolizer);
/* Gives back the debug sections of each module that is small enough to be read again quickly. */
void symbolizer_unload_small(struct symbolizer *symbolizer);
/* Call between profiles: closes files and gives memory back, down to a cap. Answers stay cached
 * as far as the cap allows. */
void symbolizer_trim(struct symbolizer *symbolizer);
/* In place of the last two, for a caller that names a few addresses every second. */
void symbolizer_rest(struct symbolizer *symbolizer);
/* The memory that all the process's symbolizers hold. Any thread may ask. */
size_t symbolizer_bytes(void);
