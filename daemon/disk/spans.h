/* The spans of distributed traces in a store. Their ids do not compress, so they would soon push
 * out all the rest. Only the newest chunks keep them, within a share of the store, and no roll-up
 * does.
 */
#pragma once

#include "daemon/disk/database.h"
#include "proto/chunk.h"

/* The column `sealed` of a chunk. Early releases know only whether it is 0. */
enum sealing { NOT_SEALED, SEALED, SEALED_WITH_SPANS, SEALED_AND_STRIPPED };

/* The oldest chunk with spans of the user who holds the most, while they are over their share; or
 * else 0. */
int64_t spans_choose_excess(struct disk *disk);
/* Fills an empty chunk with the same samples, without their spans. */
void spans_strip(const struct chunk *from, struct chunk *to);
