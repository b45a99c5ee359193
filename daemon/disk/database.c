#include "daemon/disk/database.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/disk/locks.h"
#include "daemon/disk/parts.h"
#include "daemon/disk/schema.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    LOCK_WAIT_MS = 1000,
    PAGE_BYTES = 1024,
    STEPS_BETWEEN_CHECKS = 10000,
    OPERATION_SECONDS_MAX = 20,
};

void database_fail(struct disk *disk, int error, const char *format, ...)
{
    if (disk->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(disk->why.text, sizeof disk->why.text, format, arguments);
    va_end(arguments);
    disk->error = error;
}

int database_take_error(struct disk *disk)
{
    const int error = disk->error;
    disk->error = 0;
    return error;
}

static void fail_for_system(struct disk *disk, int number)
{
    database_fail(disk, -number, "cannot %s the store %s: %s", disk->writes ? "write" : "read",
                  disk->directory, strerror(number));
}

static void fail_for_result(struct disk *disk, int result)
{
    const int number = sqlite3_system_errno(disk->database);
    switch (result & 0xff) {
    case SQLITE_FULL:
        fail_for_system(disk, ENOSPC);
        break;
    case SQLITE_READONLY:
        database_fail(disk, -EROFS, "the store %s is read-only", disk->directory);
        break;
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        fail_for_system(disk, number > 0 && number != EBADMSG ? number : EIO);
        break;
    case SQLITE_NOMEM:
        fail_for_system(disk, ENOMEM);
        break;
    case SQLITE_BUSY:
    case SQLITE_PROTOCOL:
        database_fail(disk, -EBUSY, "another process keeps the store %s locked", disk->directory);
        break;
    case SQLITE_INTERRUPT:
        database_fail(disk, -ETIMEDOUT, "the store %s took over %d s: ask for less",
                      disk->directory, OPERATION_SECONDS_MAX);
        break;
    default:
        database_fail(disk, -EBADMSG, "the store %s is damaged (%s)", disk->directory,
                      sqlite3_errstr(result));
    }
}

/* Null if there is none. */
static sqlite3_stmt *take_spare_statement(struct disk *disk, const char *sql)
{
    sqlite3_stmt **const spares = disk->spare_statements;
    size_t i = 0;
    while (i < SPARE_STATEMENTS_MAX && spares[i] && strcmp(sqlite3_sql(spares[i]), sql) != 0)
        i++;
    sqlite3_stmt *const found = i < SPARE_STATEMENTS_MAX ? spares[i] : NULL;
    for (; found && i < SPARE_STATEMENTS_MAX; i++)
        spares[i] = i + 1 < SPARE_STATEMENTS_MAX ? spares[i + 1] : NULL;
    return found;
}

static void keep_spare_statement(struct disk *disk, sqlite3_stmt *statement)
{
    sqlite3_stmt **const spares = disk->spare_statements;
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    sqlite3_finalize(spares[SPARE_STATEMENTS_MAX - 1]);
    for (size_t i = SPARE_STATEMENTS_MAX - 1; i > 0; i--)
        spares[i] = spares[i - 1];
    spares[0] = statement;
}

sqlite3_stmt *database_prepare(struct disk *disk, const char *sql, const int64_t *values,
                               size_t count)
{
    sqlite3_stmt *statement = disk->error ? NULL : take_spare_statement(disk, sql);
    const int result = disk->error || statement
                           ? SQLITE_OK
                           : sqlite3_prepare_v2(disk->database, sql, -1, &statement, NULL);
    if (result != SQLITE_OK)
        fail_for_result(disk, result);
    for (size_t i = 0; statement && i < count; i++)
        sqlite3_bind_int64(statement, (int)i + 1, values[i]);
    return statement;
}

static int is_late(void *context)
{
    const struct disk *const disk = context;
    return monotonic_ns() > disk->deadline_ns;
}

bool database_next(struct disk *disk, sqlite3_stmt *statement)
{
    if (disk->error || !statement)
        return false;
    const int result = is_late(disk) ? SQLITE_INTERRUPT : sqlite3_step(statement);
    if (result != SQLITE_ROW && result != SQLITE_DONE)
        fail_for_result(disk, result);
    return result == SQLITE_ROW;
}

int64_t database_finish(struct disk *disk, sqlite3_stmt *statement)
{
    int64_t value = 0;
    for (bool first = true; database_next(disk, statement); first = false)
        value = first ? sqlite3_column_int64(statement, 0) : value;
    if (statement && disk->error == 0)
        keep_spare_statement(disk, statement);
    else
        sqlite3_finalize(statement);
    return value;
}

int64_t database_run(struct disk *disk, const char *sql)
{
    return database_finish(disk, database_prepare(disk, sql, NULL, 0));
}

int64_t column_milliseconds(sqlite3_stmt *statement, int column)
{
    const int64_t value = sqlite3_column_int64(statement, column);
    return MINIMUM(MAXIMUM(value, 0), CHUNK_SECOND_LIMIT * 1000 - 1);
}

void column_text(sqlite3_stmt *statement, int column, char *text, size_t size)
{
    const unsigned char *const value = sqlite3_column_text(statement, column);
    (void)snprintf(text, size, "%s", value ? (const char *)value : "");
}

/* SQLite gives its other files the mode of the first. */
static void make_files(struct disk *disk)
{
    char path[sizeof disk->directory];
    strcpy(path, disk->directory);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    if ((mkdir(path, S_IRWXU) < 0 && errno != EEXIST) ||
        (mknod(disk->path, S_IFREG | S_IRUSR | S_IWUSR, 0) < 0 && errno != EEXIST))
        fail_for_system(disk, errno);
}

/* A reader needs the files of the write-ahead log, or the right to make them. With neither, no
 * writer has it open, and the database is whole by itself. */
static bool is_on_read_only_medium(const struct disk *disk)
{
    char log[sizeof disk->path + 8];
    (void)snprintf(log, sizeof log, "%s-wal", disk->path);
    return !disk->writes && access(disk->directory, W_OK) < 0 && access(log, F_OK) < 0;
}

static int open_file(struct disk *disk)
{
    if (!is_on_read_only_medium(disk))
        return sqlite3_open_v2(disk->path, &disk->database,
                               disk->writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY, NULL);
    char uri[3 * sizeof disk->path + 32], *end = stpcpy(uri, "file:");
    for (const char *letter = disk->path; *letter; letter++)
        end += sprintf(end, "%%%02x", (unsigned char)*letter);
    strcpy(end, "?immutable=1");
    return sqlite3_open_v2(uri, &disk->database, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
}

/* A store may come from anywhere, so nothing in its schema is run. */
static void configure(struct disk *disk)
{
    sqlite3 *const database = disk->database;
    sqlite3_db_config(database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_limit(database, SQLITE_LIMIT_LENGTH, PART_BYTES_MAX);
    sqlite3_busy_timeout(database, LOCK_WAIT_MS);
    sqlite3_progress_handler(database, STEPS_BETWEEN_CHECKS, is_late, disk);
    database_run(disk, "PRAGMA temp_store = MEMORY");
    schema_check(disk);
    if (!disk->writes)
        return;
    if (sqlite3_db_readonly(database, "main"))
        fail_for_result(disk, SQLITE_READONLY);
    /* A commit outlives the process, though not a power cut. The database outlives both. */
    database_run(disk, "PRAGMA synchronous = NORMAL");
    /* A writer seldom reads a page again, and would take an hour to fill the usual 2 MiB. */
    database_run(disk, "PRAGMA cache_size = -256");
    char limit[64];
    (void)snprintf(limit, sizeof limit, "PRAGMA journal_size_limit = %lld",
                   (long long)disk_chunk_bytes_max(disk));
    database_run(disk, limit);
    sqlite3_wal_autocheckpoint(database, (int)(disk_chunk_bytes_max(disk) / 2 / PAGE_BYTES));
}

static void connect_now(struct disk *disk)
{
    struct stat status;
    if (disk->writes)
        make_files(disk);
    if (stat(disk->path, &status) < 0 && errno != ENOENT && errno != ENOTDIR)
        fail_for_system(disk, errno);
    else if (access(disk->path, F_OK) < 0 || !S_ISREG(status.st_mode))
        database_fail(disk, -ENOENT, "%s is not a store: it has no file profiles.db",
                      disk->directory);
    const int result = disk->error ? SQLITE_OK : open_file(disk);
    if (result != SQLITE_OK)
        fail_for_result(disk, result);
    /* Rows that were added now would take the numbers of those that are being copied. */
    if (disk->writes && !disk->is_repairing && repair_is_locked(disk))
        database_fail(disk, -EBUSY, "another pprofd is repairing the store %s", disk->directory);
    if (disk->error == 0)
        configure(disk);
    if (disk->error)
        database_disconnect(disk);
    disk->generation++;
    disk->expired_ns = 0;
}

void database_disconnect(struct disk *disk)
{
    for (size_t i = 0; i < SPARE_STATEMENTS_MAX; i++) {
        sqlite3_finalize(disk->spare_statements[i]);
        disk->spare_statements[i] = NULL;
    }
    sqlite3_close(disk->database);
    disk->database = NULL;
}

bool database_has_moved(const struct disk *disk)
{
    int moved = 0;
    if (disk->database)
        sqlite3_file_control(disk->database, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved;
}

void database_begin(struct disk *disk, bool writing)
{
    disk->error = 0;
    disk->deadline_ns = monotonic_ns() + OPERATION_SECONDS_MAX * SECOND_NS;
    if (database_has_moved(disk))
        database_disconnect(disk);
    if (!disk->database)
        connect_now(disk);
    database_run(disk, writing ? "BEGIN IMMEDIATE" : "BEGIN");
    /* Behind a writer that is stuck, each of a daemon's services would wait in its turn. */
    if (writing && disk->database)
        sqlite3_busy_timeout(disk->database, disk->error == -EBUSY ? 0 : LOCK_WAIT_MS);
}

int database_end(struct disk *disk, struct reason *why)
{
    database_run(disk, "COMMIT");
    if (disk->database && !sqlite3_get_autocommit(disk->database))
        sqlite3_exec(disk->database, "ROLLBACK", NULL, NULL, NULL);
    if (disk->error && why)
        *why = disk->why;
    return disk->error;
}

static struct disk *allocate(const char *directory)
{
    struct disk *const disk = calloc(1, sizeof *disk);
    if (!disk)
        return NULL;
    (void)snprintf(disk->directory, sizeof disk->directory, "%s", directory);
    /* A name that begins with "file:" would be taken for a URI. */
    (void)snprintf(disk->path, sizeof disk->path, "%s%s/profiles.db",
                   directory[0] == '/' ? "" : "./", disk->directory);
    return disk;
}

int disk_open(const char *directory, struct disk **disk, struct reason *why)
{
    struct disk *const opened = allocate(directory);
    if (!opened)
        return explain_errno(why, -ENOMEM, "cannot read the store %s", directory);
    database_begin(opened, false);
    const int error = database_end(opened, why);
    if (error < 0)
        disk_close(opened);
    else
        *disk = opened;
    return error;
}

struct disk *disk_new(const struct disk_config *config)
{
    struct disk *const disk = allocate(config->directory);
    if (disk) {
        disk->writes = true;
        disk->config = *config;
    }
    return disk;
}

void disk_close(struct disk *disk)
{
    if (disk)
        database_disconnect(disk);
    free(disk);
}
