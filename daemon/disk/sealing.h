/* What becomes of a chunk once nothing more will be added to it.
 *
 * Its parts are compressed into one. Then each few chunks of a service are added up into a roll-up,
 * each few roll-ups into a larger one, and so on, so that a long range is the sum of few. */
#pragma once

#include "daemon/disk/database.h"

/* Within a writing operation: seals all of a service's chunks, those that a crash left too. */
void seal_chunks(struct disk *disk, int64_t service);
