/* Runtimes that keep a table of names of their own in a module's file. The symbolizer asks them
 * before DWARF and symbols. They need no process, and trust nothing in the file. */
#pragma once

#include "collector/base/common.h"

struct file_frame {
    const char *name;
    const char *file;    /* or null */
    uint32_t line;       /* or 0 */
    uint32_t start_line; /* or 0 */
};

struct file_namer {
    /* It is asked of every module, so it takes only a few reads. */
    bool (*recognizes)(int fd);
    size_t state_size; /* zeroed at first; it owns nothing */
    /* The file may be a copy of what was loaded, with `bias` added to its pointers. */
    bool (*open)(void *state, int fd, uint64_t bias);
    /* Returns the number of functions at an offset, innermost first, or 0 if it does not know.
     * Their strings are valid until the next call. */
    size_t (*find)(void *state, int fd, uint64_t offset, struct file_frame *frames,
                   size_t capacity);
};

/* Null if the file is no runtime's. */
const struct file_namer *file_namer_for(int fd);
