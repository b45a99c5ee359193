/* For the fuzz targets of chunks and stores. */
#pragma once

#include "daemon/disk/disk.h"

/* Reads each kind of profile and the timeline of each service, and writes them in each format. */
void stored_profiles_read_all(struct disk *disk);
