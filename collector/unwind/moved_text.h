/* Some programs copy their code to huge pages, anonymous or of hugetlbfs, and map those over the
 * original. The kernel then no longer says which file the code is from. */
#pragma once

#include "collector/unwind/address_space.h"

/* A process's mappings of files and of code, in order, and which of them is at issue. */
struct surroundings {
    const struct mapping *list;
    size_t index;
    size_t count;
};

struct moved_text {
    struct elf_layout layout;
    uint64_t bias;
    struct mapping original; /* as it would be had it not been moved */
    char path[MODULE_PATH_MAX];
};

/* Opens the file that a mapping holds a copy of the code of, or returns -1. That is a file which is
 * mapped beside it, or the program, all of whose segments may have been moved. */
int moved_text_find(const struct address_space *space, const struct surroundings *around,
                    struct moved_text *found);

/* Whether a new mapping replaces a placement's code, whole or in part, with a copy of it. */
bool moved_text_replaces(const struct address_space *space, const struct placement *placement,
                         const struct mapping *mapping);
