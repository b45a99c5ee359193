#include "daemon/disk/repair.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/disk/locks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* If the damage goes on, as on a failing disk, its copies must not fill the folder. */
enum { REPAIR_INTERVAL_MS = 3600 * 1000 };

#define ASIDE_NAME "profiles.db.damaged-"

static const struct {
    const char *name;
    const char *parameters;
} tables[] = {
    {"services", "?, ?, ?, ?"},
    {"runs", "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?"},
    {"chunks", "?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?"},
    {"parts", "?, ?, ?"},
    {"minutes", "?, ?, ?, ?, ?"},
    {"clock", "?, ?, ?, ?, ?"},
};

#define LOST_PARENT "parent > 0 AND parent NOT IN (SELECT id FROM chunks)"

/* Chunks whose service or run was lost get a stand-in for it. New rows must not get the numbers by
 * which others refer to rows that were lost. */
static void mend_references(struct disk *disk)
{
    RUN(disk,
        "INSERT OR IGNORE INTO runs SELECT run, service, -run, 0, '', '', -1, 100, 0, "
        "min(since_ms),"
        " max(until_ms), ?, 0 FROM chunks WHERE level = 0 GROUP BY run",
        RUN_ENDED);
    RUN(disk,
        "INSERT OR IGNORE INTO services SELECT DISTINCT service, ?, 'salvaged-' || service, ?"
        " FROM runs",
        geteuid(), disk->config.history_ns / SECOND_NS);
    /* Which of the higher roll-ups included a lost one cannot be told. */
    database_run(disk,
                 "DELETE FROM chunks WHERE level > 0 AND (service NOT IN (SELECT id FROM"
                 " services) OR service IN (SELECT service FROM chunks WHERE " LOST_PARENT "))");
    database_run(disk, "UPDATE chunks SET parent = 0 WHERE " LOST_PARENT);
    database_run(disk, "DELETE FROM parts WHERE chunk NOT IN (SELECT id FROM chunks)");
    database_run(disk, "DELETE FROM minutes WHERE run NOT IN (SELECT id FROM runs)");
}

/* Past a row that cannot be read, it tries again ever further on. */
static void salvage_table(struct disk *disk, sqlite3 *damaged, size_t table)
{
    char sql[128];
    sqlite3_stmt *rows = NULL;
    (void)snprintf(sql, sizeof sql, "SELECT rowid, * FROM %s WHERE rowid > ? ORDER BY rowid",
                   tables[table].name);
    sqlite3_prepare_v2(damaged, sql, -1, &rows, NULL);
    (void)snprintf(sql, sizeof sql, "INSERT OR IGNORE INTO %s VALUES (%s)", tables[table].name,
                   tables[table].parameters);
    STATEMENT insert = database_prepare(disk, sql, NULL, 0);
    int result = SQLITE_OK;
    for (int64_t last = 0, skip = 1; rows && result != SQLITE_DONE && skip <= INT32_MAX &&
                                     last <= INT64_MAX / 2 && !disk->error;
         last += skip, skip *= 2) {
        sqlite3_bind_int64(rows, 1, last);
        while (!disk->error && (result = sqlite3_step(rows)) == SQLITE_ROW) {
            for (int column = 1; column < sqlite3_column_count(rows); column++)
                sqlite3_bind_value(insert, column, sqlite3_column_value(rows, column));
            database_next(disk, insert);
            sqlite3_reset(insert);
            const int64_t row = MINIMUM(sqlite3_column_int64(rows, 0), INT64_MAX / 2);
            skip = row > last ? 1 : skip;
            last = MAXIMUM(last, row);
        }
        sqlite3_reset(rows);
    }
    sqlite3_finalize(rows);
}

static int64_t salvage(struct disk *disk, const char *path)
{
    sqlite3 *damaged = NULL;
    database_begin(disk, true);
    disk->deadline_ns = INT64_MAX;
    if (sqlite3_open_v2(path, &damaged, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK) {
        sqlite3_db_config(damaged, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
        /* So that a file which has been cut short is read as far as it goes. */
        sqlite3_db_config(damaged, SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, NULL);
        for (size_t i = 0; i < COUNT_OF(tables); i++)
            salvage_table(disk, damaged, i);
    }
    sqlite3_close(damaged);
    mend_references(disk);
    const int64_t seconds =
        database_run(disk, "SELECT total(until_ms - since_ms) / 1000 FROM chunks WHERE level = 0");
    return database_end(disk, NULL) == 0 ? seconds : 0;
}

static int rename_with(const char *from, const char *to, const char *suffix)
{
    char old_path[PATH_MAX], new_path[PATH_MAX];
    (void)snprintf(old_path, sizeof old_path, "%s%s", from, suffix);
    (void)snprintf(new_path, sizeof new_path, "%s%s", to, suffix);
    return renameat2(AT_FDCWD, old_path, AT_FDCWD, new_path, RENAME_NOREPLACE);
}

static bool was_repaired_lately(const struct disk *disk, int64_t now_ms)
{
    DIR *const folder = opendir(disk->directory);
    bool found = false;
    if (!folder)
        return false;
    for (const struct dirent *file; !found && (file = readdir(folder));)
        found = strncmp(file->d_name, ASIDE_NAME, strlen(ASIDE_NAME)) == 0 &&
                llabs(now_ms - MAXIMUM(strtoll(file->d_name + strlen(ASIDE_NAME), NULL, 10), 0)) <
                    REPAIR_INTERVAL_MS;
    closedir(folder);
    return found;
}

/* The copy is made in the write-ahead log, and from there in the database. */
static bool has_room_for_copy(const struct disk *disk)
{
    struct stat file;
    struct statvfs medium;
    return stat(disk->path, &file) == 0 && statvfs(disk->path, &medium) == 0 &&
           (uint64_t)medium.f_bavail * medium.f_frsize / 2 > (uint64_t)file.st_size;
}

bool repair_database(struct disk *disk)
{
    const struct reason cause = disk->why;
    const int64_t now_ms = clock_ns(CLOCK_REALTIME) / MILLISECOND_NS;
    if (was_repaired_lately(disk, now_ms) || !has_room_for_copy(disk))
        return false;
    CLEANUP(close_fd) const int lock = lock_for_repair(disk);
    char aside[sizeof disk->path + 32];
    (void)snprintf(aside, sizeof aside, "%s.damaged-%lld", disk->path, (long long)now_ms);
    /* If it has moved, another writer has been quicker. */
    if (lock < 0 || database_has_moved(disk))
        return false;
    /* The log goes first, or a new database would take it for its own. */
    rename_with(disk->path, aside, "-wal");
    rename_with(disk->path, aside, "-shm");
    if (rename_with(disk->path, aside, "") < 0)
        return false;
    database_disconnect(disk);
    disk->is_repairing = true;
    const int64_t seconds = salvage(disk, aside);
    disk->is_repairing = false;
    struct reason text;
    explain(&text, 0,
            "%s; it is kept as %s, and recording goes on in a new one, with the %lld s that could "
            "be copied",
            cause.text, basename(aside), (long long)seconds);
    disk->config.say(disk->config.context, text.text);
    return true;
}
