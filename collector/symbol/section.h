/* A section's contents, brought in piece by piece as they are asked for. The whole has one
 * unchanging address, and what was never asked for costs nothing and reads as zeros.
 *
 * A zlib stream can only be read from its start, so the first pass leaves restart points behind.
 * They outlive the contents: a later request for one unit inflates only the span that holds it. */
#pragma once

#include "collector/symbol/cursor.h"
#include "collector/symbol/image.h"

enum section_encoding { SECTION_PLAIN, SECTION_ZLIB, SECTION_ZSTD };

struct section {
    const struct image *image;
    struct extent stored;
    enum section_encoding encoding;
    uint64_t size; /* 0 when there is no such section */
    uint8_t *data;
    size_t loaded_bytes;
    struct buffer restart_points;
};

struct section section_plain(const struct image *image, struct extent extent);
/* By the part of its name after ".debug_". */
struct section section_debug(const struct image *image, const char *suffix);

/* Sets `data`, with nothing loaded yet. */
int section_reserve(struct section *section);
/* Makes `data` valid over a range, as far as it lies in the section. -ETIME past the deadline. */
int section_load(struct section *section, uint64_t offset, uint64_t size, int64_t deadline_ns);
/* Loads a string. One longer than SYMBOL_NAME_MAX may be cut short. */
int section_string(struct section *section, uint64_t offset, int64_t deadline_ns,
                   const char **text);

/* What DWARF sections consist of: a length, then that many bytes. */
struct record {
    struct cursor body;
    uint64_t end;
    unsigned offset_size; /* 8 in 64-bit DWARF, otherwise 4 */
};

/* Loads a record's length and at most `wanted` bytes of its body. */
int section_record(struct section *section, uint64_t offset, uint64_t wanted, int64_t deadline_ns,
                   struct record *record);

void section_unload(struct section *section);
void section_free(struct section *section);
size_t section_bytes(const struct section *section);
