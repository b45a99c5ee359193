/* A later format must read this one, or migrate it here. docs/store.md explains the tables. */
#include "daemon/disk/schema.h"

#include <errno.h>

#define APPLICATION_ID 0x70707264 /* "pprd" */
#define TEXT(value) #value
#define NUMBER(macro) TEXT(macro)

_Static_assert(DISK_FORMAT_VERSION == 1, "the last statement sets it");

static const char *const statements[] = {
    "CREATE TABLE services (id INTEGER PRIMARY KEY AUTOINCREMENT, user, name, history_seconds,"
    " UNIQUE (user, name))",
    "CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, service, identity, pid, command,"
    " build_id, kinds, hz, heap_rate_bytes, since_ms, until_ms, ending, code,"
    " UNIQUE (service, identity))",
    "CREATE TABLE chunks (id INTEGER PRIMARY KEY AUTOINCREMENT, service, run, level, parent,"
    " first_second, since_ms, until_ms, age, bytes, sealed)",
    "CREATE INDEX chunks_by_parent ON chunks (service, parent)",
    "CREATE INDEX chunks_by_run ON chunks (run, level)",
    "CREATE TABLE parts (id INTEGER PRIMARY KEY, chunk, data)",
    "CREATE INDEX parts_by_chunk ON parts (chunk)",
    "CREATE TABLE minutes (run, minute, cpu_ns, waiting_ns, memory_bytes, UNIQUE (run, minute))",
    "CREATE TABLE clock (id INTEGER PRIMARY KEY, boot, boot_offset, unix_offset, age)",
    "PRAGMA application_id = " NUMBER(APPLICATION_ID), // NOLINT(bugprone-suspicious-missing-comma)
    "PRAGMA user_version = 1",
};

static bool is_empty(struct disk *disk)
{
    return database_run(disk, "SELECT count(*) FROM sqlite_master") == 0 && disk->error == 0;
}

static void create(struct disk *disk)
{
    /* Each second changes a few pages, and each is written whole. */
    database_run(disk, "PRAGMA page_size = 1024");
    database_run(disk, "PRAGMA auto_vacuum = INCREMENTAL");
    database_run(disk, "PRAGMA journal_mode = WAL");
    database_run(disk, "BEGIN IMMEDIATE");
    const bool is_first = is_empty(disk);
    for (size_t i = 0; is_first && i < COUNT_OF(statements); i++)
        database_run(disk, statements[i]);
    database_run(disk, "COMMIT");
}

void schema_check(struct disk *disk)
{
    if (database_run(disk, "PRAGMA user_version") == 0 && is_empty(disk)) {
        if (disk->writes)
            create(disk);
        else
            database_fail(disk, -ENOENT, "nothing has been stored in %s yet", disk->directory);
    }
    const int64_t version = database_run(disk, "PRAGMA user_version");
    if (database_run(disk, "PRAGMA application_id") != APPLICATION_ID || version < 1)
        database_fail(disk, -ENOTSUP, "%s is a database of some other program", disk->path);
    else if (version > DISK_FORMAT_VERSION)
        database_fail(disk, -ENOTSUP,
                      "the store %s has format version %lld, which is newer than version %d of "
                      "pprofd " PACKAGE_VERSION ": upgrade pprofd",
                      disk->directory, (long long)version, DISK_FORMAT_VERSION);
}
