/* A chunk's bytes in the database. Each part is a Zstandard frame with a checksum, and the parts
 * together, in order, are the chunk. */
#pragma once

#include "daemon/disk/database.h"
#include "proto/chunk_bytes.h"

#define PART_BYTES_MAX CHUNK_BYTES_MAX

/* The rows added since the mark, compressed. A whole chunk gets more effort than a second of one.
 */
int part_make(const struct chunk *chunk, const struct chunk_mark *since, bool is_whole,
              struct buffer *part);
/* Adds it to a chunk that has its row. */
void part_insert(struct disk *disk, int64_t chunk_id, const struct buffer *part);
/* Fills an empty chunk, which the caller frees. False if it is damaged, which does not fail the
 * operation. */
bool parts_load(struct disk *disk, int64_t chunk_id, struct chunk *chunk);
/* The chunk's row too. */
void parts_delete_chunk(struct disk *disk, int64_t chunk_id);
