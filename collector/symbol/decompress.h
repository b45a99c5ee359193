/* Decompresses a section one span at a time.
 *
 * A stream can only be read from its start. For zlib, the first pass leaves restart points behind,
 * so that any span before them can later be read alone. zstd has no such thing: its stream is kept
 * open, and starts over when an earlier span is wanted. */
#pragma once

#include "collector/symbol/image.h"

enum encoding { ENCODING_PLAIN, ENCODING_ZLIB, ENCODING_ZSTD };

struct stored_bytes {
    const struct image *image;
    struct extent extent;
    enum encoding encoding;
};

/* A section is cut into spans in the same way every time. */
struct span {
    uint64_t number;
    uint64_t offset;
    uint64_t size;
    uint8_t *bytes;
    bool is_last;
};

/* Zero one, and set the budget of `restart_points`. */
struct decompressor {
    struct array restart_points;
    struct ZSTD_DCtx_s *zstd;
    size_t zstd_bytes; /* charged to the budget */
    uint64_t zstd_input;
    uint64_t zstd_span; /* the one that comes next */
};

/* The last span, no later than `wanted`, that can be read now. */
uint64_t decompressor_nearest(const struct decompressor *decompressor,
                              const struct stored_bytes *stored, uint64_t wanted);
/* Fills a span that decompressor_nearest gave. -EBADMSG if the stream is damaged. */
int decompressor_read(struct decompressor *decompressor, const struct stored_bytes *stored,
                      const struct span *span, int64_t deadline_ns);
/* Keeps only the restart points. */
void decompressor_close(struct decompressor *decompressor);
void decompressor_free(struct decompressor *decompressor);
