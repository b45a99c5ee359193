/* With -gsplit-dwarf, a module has only a skeleton of each unit, with its lines and addresses. The
 * entries are in a .dwo file for each unit, or in one package for them all. */
#pragma once

#include "collector/symbol/debug_search.h"
#include "collector/symbol/dwarf_values.h"

/* One file is open at a time. Zero it, and set `module_path` and what `source` needs. */
struct split_dwarf {
    char module_path[MODULE_PATH_MAX];
    bool is_forbidden; /* no file may be looked for */
    struct debug_file source;
    struct dwarf_file file;
    bool is_package;
    bool has_no_package;
    /* The unit that `file` is set up for, if any. */
    bool has_unit;
    uint64_t unit_id;
    uint64_t unit_offset;
};

/* The unit that has the skeleton's id, opened whole, and valid until the next call. If there is
 * none, it is null and the job says why. */
struct unit *split_dwarf_open(struct split_dwarf *split, struct unit *skeleton, struct pool *pool);
void split_dwarf_close(struct split_dwarf *split);
