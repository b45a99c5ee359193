/* Follows a perf map: a file of "START SIZE NAME" lines, in hexadecimal, that a runtime appends to
 * or writes afresh. */
#pragma once

#include "collector/runtime/generated/code_map.h"
#include "collector/unwind/modules.h"

enum { PERF_MAP_TAIL_BYTES = 256 };

/* Zero it and set the first four members. */
struct perf_map {
    int directory; /* that `path` starts from, or AT_FDCWD */
    char path[64];
    uid_t user;           /* the process's */
    int64_t born_unix_ns; /* a file that is older is left from another process with this id */

    struct file_identity seen;
    uint64_t offset;    /* of the first line not yet read */
    uint64_t tail_hash; /* of what comes just before it */
    uid_t owner;
    bool behind;   /* there was too much to read at once */
    bool skipping; /* the rest of a line that is too long */
    bool refused;  /* there is a file, but it is not to be trusted */
};

/* Whether the file is there, and would be read. */
bool perf_map_exists(struct perf_map *file);

/* Adds what is new. It was all written after `since_ns`, a time as samples have it. */
void perf_map_follow(struct perf_map *file, struct code_map *map, int64_t since_ns);

/* Adds each whole line that makes sense, and returns where the last ends. `last_began` is for a
 * line that ends the text, and `began` for the others. */
size_t perf_map_parse(const char *text, size_t size, struct code_map *map, struct time_span began,
                      struct time_span last_began);
