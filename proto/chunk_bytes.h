/* Between a chunk and its bytes, which chunk.proto describes. */
#pragma once

#include "proto/chunk.h"

#define CHUNK_BYTES_MAX (64 * MIB)

/* How many rows each table had at some moment. Zeroed, it is the beginning. */
struct chunk_mark {
    size_t rows[CHUNK_TABLE_COUNT];
};

struct chunk_mark chunk_mark(const struct chunk *chunk);
/* Appends the rows that have been added since the mark. It fails if the chunk has. */
int chunk_encode(const struct chunk *chunk, const struct chunk_mark *since, struct buffer *bytes);
/* Fills an empty chunk, which the caller frees whatever the result. The bytes may be anything: on
 * success every reference is to a row that exists, and every time is in range. -EBADMSG if they are
 * malformed, and -EFBIG past a limit. */
int chunk_decode(const void *bytes, size_t size, struct chunk *chunk);
