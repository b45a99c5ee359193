/* The connection to a store's database. Within one operation the first failure sticks, and later
 * statements do nothing, so an operation checks once, at its end. */
#pragma once

#include "daemon/disk/disk.h"

#include <limits.h>
#include <sqlite3.h>

enum { DISK_FORMAT_VERSION = 1, SPARE_STATEMENTS_MAX = 24 };

/* A chunk's `parent`, unless it is in a roll-up. */
enum { AWAITS_ROLL_UP = -1, NO_ROLL_UP = 0 };
/* A reader passes over roll-ups of this level and above, which bounds its recursion. */
enum { LEVEL_LIMIT = 16 };

#define MORE_COMMENTS "there were more comments than could be kept"

/* Whether the user has been told that recording has stopped. */
struct trouble {
    bool is_told;
    int64_t told_ns;
};

struct disk {
    char directory[SETTING_PATH_MAX];
    char path[SETTING_PATH_MAX + 16];
    bool writes;
    struct disk_config config;
    sqlite3 *database; /* or null */
    /* Those that were last run, newest first, to save parsing them each second; then nulls. */
    sqlite3_stmt *spare_statements[SPARE_STATEMENTS_MAX];
    uint32_t generation; /* counts the times that it has been opened */
    int64_t deadline_ns; /* of the present operation */
    /* -EBADMSG stands for damage, -ENOTSUP for another format, and -EBUSY for a lock. */
    int error;
    struct reason why;
    struct trouble trouble;
    int64_t step_told_ns; /* when a step of the clock was last told of, or 0 */
    bool is_repairing;
    int64_t age_offset; /* see retention.c */
    int64_t expired_ns;
};

/* Begins an operation and its transaction, opening the database if need be. */
void database_begin(struct disk *disk, bool writing);
/* Commits, or after a failure rolls back. Returns the error, and copies its reason to `why`, which
 * may be null. */
int database_end(struct disk *disk, struct reason *why);
PRINTF_LIKE(3, 4) void database_fail(struct disk *disk, int error, const char *format, ...);
/* Returns the error, and lets the operation go on. */
int database_take_error(struct disk *disk);
void database_disconnect(struct disk *disk);
/* As when its folder has been removed, or another writer has set it aside. */
bool database_has_moved(const struct disk *disk);

/* The first parameters are integers. Null after a failure, which the rest accept. */
sqlite3_stmt *database_prepare(struct disk *disk, const char *sql, const int64_t *values,
                               size_t count);
#define QUERY(disk, sql, ...)                                                                      \
    database_prepare(disk, sql, (const int64_t[]){__VA_ARGS__},                                    \
                     COUNT_OF(((const int64_t[]){__VA_ARGS__})))
/* Whether there is another row. */
bool database_next(struct disk *disk, sqlite3_stmt *statement);
/* Runs a statement and takes it over. Returns its first row's first integer, or 0. */
int64_t database_finish(struct disk *disk, sqlite3_stmt *statement);
#define RUN(disk, ...) database_finish(disk, QUERY(disk, __VA_ARGS__))
/* One with no parameters. */
int64_t database_run(struct disk *disk, const char *sql);

static inline void free_statement(sqlite3_stmt *const *statement)
{
    sqlite3_finalize(*statement);
}

#define STATEMENT CLEANUP(free_statement) sqlite3_stmt *const

/* A time that a row holds, brought into the range in which no arithmetic on it overflows. */
int64_t column_milliseconds(sqlite3_stmt *statement, int column);
void column_text(sqlite3_stmt *statement, int column, char *text, size_t size);

/* A chunk is sealed, and a roll-up is left out, at this many compressed bytes. */
static inline int64_t disk_chunk_bytes_max(const struct disk *disk)
{
    return MINIMUM(disk->config.bytes_max / 16, (int64_t)(4 * MIB));
}
