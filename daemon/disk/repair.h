/* What a writer does about a damaged database. */
#pragma once

#include "daemon/disk/database.h"

/* Between operations, after one has failed with -EBADMSG. Renames the database, copies what can
 * still be read into a new one, and tells the user. False if it could not. */
bool repair_database(struct disk *disk);
