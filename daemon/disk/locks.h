/* Who is writing. Each service has a byte of the file writers.lock, which its writer holds for as
 * long as it lives, so a crash needs no clearing up. */
#pragma once

#include "daemon/disk/database.h"

/* These return a descriptor that holds the lock, -EAGAIN if another has it, or another error. */
int lock_service(const struct disk *disk, uid_t user, const char *name);
int lock_for_repair(const struct disk *disk);

bool service_is_locked(const struct disk *disk, uid_t user, const char *name);
bool repair_is_locked(const struct disk *disk);
