/* Finds the files that hold what was stripped from a module, on this machine alone: in our own
 * file system, the debuginfod cache, and the root of the process that maps it. A file is used only
 * if its build id, or failing that its checksum, proves that it belongs. */
#pragma once

#include "collector/symbol/debug_cache.h"

#include <limits.h>

/* From .gnu_debuglink. The name is empty when there is none. */
struct debug_link {
    char name[NAME_MAX + 1];
    uint32_t checksum;
};

/* Zero one, and set the first four. */
struct debug_file {
    int proc; /* for debug_path_open */
    struct budget *budget;
    /* A search in vain puts here what it has requested, unless something is here already. If this
     * is null, it requests nothing. */
    struct missing_file *missing;
    uint64_t serial; /* of the module, for debug_root_open; or 0 */
    struct image image;
    char path[DEBUG_PATH_MAX];
    bool is_in_root; /* the path is that process's, and not ours */
};

struct debug_link debug_link_read(const struct image *image);
/* 0 if found, -ENOENT if there is none, -EACCES if what is there cannot be read or does not belong,
 * and otherwise an error that may pass, such as -ETIME. */
int debug_file_find(struct debug_file *file, const struct module_info *module,
                    const struct debug_link *link, int64_t deadline_ns);
/* The file that dwz moved shared entries to, for the DWARF in `image`, which is at `path`. Fails
 * in the same ways. */
int debug_file_find_supplement(struct debug_file *file, const struct image *image,
                               const char *path);
/* Sets the file's path to that of `name`, taken from the directory of the module at `path`. False
 * if it is too long. */
bool debug_file_place_beside(struct debug_file *file, const char *path, const char *name);
/* Opens whatever is at the file's path: in the process's root, or else in ours. */
int debug_file_open(struct debug_file *file);
int debug_file_reopen(struct debug_file *file);
/* Changes when a file comes, goes or changes in any place where debug_file_find looks, but for
 * the cache. */
uint64_t debug_places_stamp(int proc, const struct module_info *module, const char *link_name);
