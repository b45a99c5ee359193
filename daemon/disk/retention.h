/* The caps on a store's age and size. */
#pragma once

#include "daemon/disk/database.h"

/* Within a writing operation: the present time, in seconds, on the clock by which chunks age. */
int64_t retention_now(struct disk *disk);
/* Removes what is too old, and then the oldest until the store fits. `open_chunk` stays. */
void retention_enforce(struct disk *disk, int64_t open_chunk);
