/* Making a store's tables, and telling its format. */
#pragma once

#include "daemon/disk/database.h"

/* For a database that has just been opened. An empty one gets its tables if the disk writes. */
void schema_check(struct disk *disk);
