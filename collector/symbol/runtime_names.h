/* Names from a runtime's own table in a module's file; see runtime/file_namers.h. */
#pragma once

#include "collector/runtime/file_namers.h"
#include "collector/symbol/debug_info.h"
#include "collector/symbol/symbolizer.h"

/* Set `budget` in a zeroed one. */
struct runtime_names {
    struct budget *budget;
    bool is_examined;
    const struct file_namer *namer; /* null if there is no such table */
    void *state;
};

/* Returns the number of lines, which are valid until the next call; 0 if it does not know the
 * offset; or -ENOMEM. */
int runtime_names_find(struct runtime_names *names, const struct image *image, uint64_t bias,
                       uint64_t offset, struct symbol_line lines[INLINED_FRAMES_MAX]);
void runtime_names_free(struct runtime_names *names);
