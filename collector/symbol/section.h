/* Reads any part of a section, whether or not it is compressed. Only what is asked for is read,
 * and callers get copies, so whatever is cached here can be dropped at any time. */
#pragma once

#include "collector/symbol/decompress.h"
#include "collector/symbol/scanner.h"

enum { SECTION_PEEK_MAX = 4096 };

struct section {
    uint64_t size; /* 0 when there is no such section */
    int error;     /* what every read gives, if the section's header makes no sense */
    struct stored_bytes stored;
    struct array window; /* the bytes last peeked at */
    uint64_t window_offset;
    struct array spans; /* uint8_t *: each decompressed span, or null */
    struct decompressor decompressor;
    bool damaged; /* remembered, since finding out again would take as long each time */
    uint64_t first_damaged_span;
};

struct section section_plain(const struct image *image, struct extent extent,
                             struct budget *budget);
/* By the part of its name after ".debug_". */
struct section section_debug(const struct image *image, const char *suffix, struct budget *budget);

/* The functions that read give -ETIME past the deadline, and -EBADMSG outside the section. */

/* Replaces the array's contents with a range. */
int section_load(struct section *section, struct extent range, int64_t deadline_ns,
                 struct array *bytes);
/* A scanner with at least `wanted` bytes, or else the rest of the section. It is valid until the
 * next call for this section. */
int section_peek(struct section *section, uint64_t offset, size_t wanted, int64_t deadline_ns,
                 struct scanner *scanner);
/* Cuts a string short to fit. `size` is at most SECTION_PEEK_MAX. */
int section_string(struct section *section, uint64_t offset, int64_t deadline_ns, char *text,
                   size_t size);

/* One unit's part of a DWARF section: a length, then that many bytes. */
struct contribution {
    struct extent body;
    uint64_t end;
    uint8_t offset_size; /* 8 in 64-bit DWARF, otherwise 4 */
};

int section_contribution(struct section *section, uint64_t offset, int64_t deadline_ns,
                         struct contribution *contribution);

/* Drops the cached contents. */
void section_unload(struct section *section);
/* Also drops all else that is large. */
void section_close(struct section *section);
void section_free(struct section *section);
