/* Finds the files that hold what was stripped from a module, on this machine alone. A file is
 * used only if its build id, or failing that its checksum, proves that it belongs. */
#pragma once

#include "collector/symbol/debug_path.h"
#include "collector/symbol/image.h"

#include <limits.h>

/* From .gnu_debuglink. The name is empty when there is none. */
struct debug_link {
    char name[NAME_MAX + 1];
    uint32_t checksum;
};

/* Zero one, and set the first two. */
struct debug_file {
    int proc; /* for debug_path_open */
    struct budget *budget;
    struct image image;
    char path[DEBUG_PATH_MAX];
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
/* Opens whatever is at the file's path. */
int debug_file_open(struct debug_file *file);
int debug_file_reopen(struct debug_file *file);
/* Changes when a file comes, goes or changes in any place where debug_file_find looks. */
uint64_t debug_places_stamp(const struct module_info *module, const char *link_name);
