/* The addresses at which more than one sequence of a line table starts. A linker that folds
 * identical functions may erase all else that DWARF says of them, but leaves each one's lines. */
#pragma once

#include "collector/symbol/dwarf_file.h"

/* Zero it, and set the array's budget. */
struct shared_starts {
    struct array addresses; /* every start so far; once all are read, the shared ones in order */
    uint64_t next_offset;
    bool complete;
};

/* If the file's job fails, the next call goes on from where this one got to. */
bool shared_starts_hold(struct shared_starts *starts, struct dwarf_file *file, uint64_t address);
