/* Chunks age on a clock of the store's own, so that setting the system clock expires nothing. It
 * runs with the time since boot, and Unix time only tells how long the machine was down. */
#include "daemon/disk/retention.h"

#include "collector/base/clock.h"
#include "collector/base/proc.h"
#include "daemon/disk/parts.h"

enum { LEVELS_MAX = 16, CHECKS_IN_A_HISTORY = 16, OTHER_FILES_BYTES = 48 << 10 };
#define CHECK_INTERVAL_NS_MAX (60 * SECOND_NS)
/* Each write does a bounded share, so that recording goes on while a large store shrinks. */
#define REMOVING_NS_MAX (200 * MILLISECOND_NS)
#define VACUUM_A_SHARE "PRAGMA incremental_vacuum(16384)"

static int64_t seconds_on(clockid_t clock)
{
    return clock_ns(clock) / SECOND_NS;
}

static int64_t column_seconds(sqlite3_stmt *statement, int column)
{
    const int64_t value = sqlite3_column_int64(statement, column);
    return MINIMUM(MAXIMUM(value, -CHUNK_SECOND_LIMIT), CHUNK_SECOND_LIMIT);
}

/* The first time, it picks the clock up where the last writer left it. */
static void read_clock(struct disk *disk, int64_t boot)
{
    const int64_t since_boot = seconds_on(CLOCK_BOOTTIME), unix_now = seconds_on(CLOCK_REALTIME);
    STATEMENT row = QUERY(disk, "SELECT boot = ?, boot_offset, unix_offset, age FROM clock", boot);
    int64_t now = 0;
    if (database_next(disk, row)) {
        const int64_t last = column_seconds(row, 3), by_boot = since_boot + column_seconds(row, 1);
        /* Without a boot's number, a time since boot that has not gone back must do. */
        const bool same_boot = sqlite3_column_int(row, 0) && by_boot >= last;
        now = same_boot ? by_boot : MAXIMUM(last, unix_now + column_seconds(row, 2));
    }
    disk->age_offset = now - since_boot;
}

int64_t retention_now(struct disk *disk)
{
    if (disk->expired_ns == 0)
        read_clock(disk, (int64_t)proc_boot_number());
    return seconds_on(CLOCK_BOOTTIME) + disk->age_offset;
}

/* The roll-ups that include it go too. Their other parts are then read one by one. */
static void remove_chunk(struct disk *disk, int64_t id)
{
    const int64_t run = RUN(disk, "SELECT run FROM chunks WHERE id = ?", id);
    const int64_t service = RUN(disk, "SELECT service FROM chunks WHERE id = ?", id);
    for (int level = 0; id > 0 && level < LEVELS_MAX; level++) {
        const int64_t parent = RUN(disk, "SELECT parent FROM chunks WHERE id = ?", id);
        RUN(disk, "UPDATE chunks SET parent = ? WHERE service = ? AND parent = ?", NO_ROLL_UP,
            service, id);
        parts_delete_chunk(disk, id);
        id = parent;
    }
    const int64_t next =
        RUN(disk, "SELECT id FROM chunks WHERE run = ? AND level = 0 ORDER BY id LIMIT 1", run);
    RUN(disk,
        "DELETE FROM minutes WHERE run = ? AND"
        " minute < ifnull((SELECT since_ms / 60000 FROM chunks WHERE id = ?), 1 << 62)",
        run, next);
    if (next != 0)
        return;
    RUN(disk, "DELETE FROM runs WHERE id = ?", run);
    RUN(disk,
        "DELETE FROM services WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM runs WHERE service = ?1)",
        service);
}

/* False if it has not finished. */
static bool expire(struct disk *disk, int64_t open_chunk, int64_t deadline_ns)
{
    const int64_t now = retention_now(disk);
    RUN(disk, "INSERT OR REPLACE INTO clock VALUES (1, ?, ?, ?, ?)", (int64_t)proc_boot_number(),
        disk->age_offset, now - seconds_on(CLOCK_REALTIME), now);
    for (int64_t id = 0;
         (id = RUN(disk,
                   "SELECT chunks.id FROM chunks CROSS JOIN services ON services.id = service WHERE"
                   " chunks.id > ? AND level = 0 AND age + history_seconds < ? AND chunks.id != ?"
                   " ORDER BY chunks.id LIMIT 1",
                   id, now, open_chunk)) != 0;) {
        remove_chunk(disk, id);
        if (monotonic_ns() > deadline_ns)
            return false;
    }
    return disk->error == 0;
}

/* From the user who holds the most, so that no user's services can push out another's. The rows of
 * chunks, runs and minutes take room too. */
static int64_t choose_oldest(struct disk *disk, int64_t open_chunk)
{
    const int64_t user = database_run(
        disk,
        "SELECT user FROM services GROUP BY user ORDER BY total("
        " (SELECT total(bytes + 1024) FROM chunks WHERE service = services.id) +"
        " (SELECT total(length(command) + 48 * (SELECT count(*) FROM minutes WHERE run = runs.id))"
        " FROM runs WHERE service = services.id)) DESC LIMIT 1");
    return RUN(disk,
               "SELECT chunks.id FROM chunks JOIN services ON services.id = service WHERE user = ?"
               " AND level = 0 AND chunks.id != ? ORDER BY age, chunks.id LIMIT 1",
               user, open_chunk);
}

static int64_t bytes_in_use(struct disk *disk)
{
    const int64_t pages = database_run(disk, "PRAGMA page_count");
    return (pages - database_run(disk, "PRAGMA freelist_count")) *
           database_run(disk, "PRAGMA page_size");
}

/* The write-ahead log holds a few chunks' worth between checkpoints. */
static void fit(struct disk *disk, int64_t open_chunk, int64_t deadline_ns)
{
    const int64_t room =
        disk->config.bytes_max - 4 * disk_chunk_bytes_max(disk) - OTHER_FILES_BYTES;
    for (int64_t id; bytes_in_use(disk) > room && (id = choose_oldest(disk, open_chunk)) != 0;) {
        remove_chunk(disk, id);
        if (monotonic_ns() > deadline_ns)
            break;
    }
    const int64_t page_bytes = database_run(disk, "PRAGMA page_size");
    if (database_run(disk, "PRAGMA page_count") * page_bytes > room ||
        database_run(disk, "PRAGMA freelist_count") * page_bytes > disk_chunk_bytes_max(disk))
        database_run(disk, VACUUM_A_SHARE);
}

void retention_enforce(struct disk *disk, int64_t open_chunk)
{
    const int64_t now_ns = monotonic_ns();
    const int64_t interval_ns =
        MINIMUM(disk->config.history_ns / CHECKS_IN_A_HISTORY, CHECK_INTERVAL_NS_MAX);
    if ((disk->expired_ns == 0 || now_ns - disk->expired_ns >= interval_ns) &&
        expire(disk, open_chunk, now_ns + REMOVING_NS_MAX))
        disk->expired_ns = now_ns;
    fit(disk, open_chunk, now_ns + REMOVING_NS_MAX);
}
