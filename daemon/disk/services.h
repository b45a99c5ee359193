/* Reading the rows of runs. */
#pragma once

#include "daemon/disk/database.h"

#define RUN_COLUMNS "pid, ending, code, runs.since_ms, runs.until_ms, build_id, command"
enum { RUN_COLUMN_COUNT = 7 };

/* From a row that begins with RUN_COLUMNS. A run that no writer is following any more has been
 * left.
 */
struct run run_from_row(const struct disk *disk, const struct stored_service *service,
                        sqlite3_stmt *row);
