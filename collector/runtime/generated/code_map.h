/* The names of generated code, and when each came to hold.
 *
 * A sample is named some time after it was taken, when other code may be at its address. Few
 * sources say exactly when they changed, so a name begins somewhere within a span of time. A sample
 * from within that span, at an address that had another name before, gets neither. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/channel/code_notice.h"

enum { CODE_ENTRIES_MAX = 1 << 18, CODE_NAMES_BYTES_MAX = 24 << 20 };

/* On the clock of samples: those before `earliest_ns` precede the change, and those from
 * `latest_ns` on follow it. */
struct time_span {
    int64_t earliest_ns;
    int64_t latest_ns;
};

struct code_range {
    uint64_t start;
    uint64_t size;
    struct time_span began;
    uint32_t owner; /* for code_map_end, or 0 */
    bool prompt;    /* it was reported before it ran, so earlier samples are of other code */
};

/* A zeroed map is empty. */
struct code_map {
    struct buffer entries; /* oldest first */
    struct buffer names;
    uint32_t *chains;
    uint32_t levels;       /* a bit for each size of entry in use */
    uint64_t replacements; /* names that began at an address that had another */
    bool pruned;           /* it no longer knows every name that an address has had */
    bool overflowed;       /* it has dropped names that still held */
};

/* The newest name wins. An empty one says that the code is gone. Newlines become spaces. */
void code_map_add(struct code_map *map, const struct code_range *range, const char *name,
                  size_t length);
/* The code of these owners, which are in ascending order, had gone by then. */
void code_map_end(struct code_map *map, const uint32_t *owners, size_t count, int64_t time_ns);

/* The name of an address at a time, or null. Names are valid until the map changes. */
const char *code_map_find(const struct code_map *map, uint64_t address, int64_t time_ns);
/* For a sample that had no name when it was taken: the only one that its address has had. */
const char *code_map_find_late(const struct code_map *map, uint64_t address);

/* Adds the names of another map that no owner will end. */
void code_map_copy_unowned(struct code_map *map, const struct code_map *from);
void code_map_free(struct code_map *map);
