/* Each piece of news joins the open chunk in memory, and what that adds is then one transaction. */
#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "daemon/disk/locks.h"
#include "daemon/disk/open_chunk.h"
#include "daemon/disk/parts.h"
#include "daemon/disk/points.h"
#include "daemon/disk/repair.h"
#include "daemon/disk/retention.h"
#include "daemon/disk/sealing.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { MINUTES_AT_ONCE_MAX = 1500, LOCK_TRIES = 50, LOCK_PAUSE_US = 10 * 1000 };
/* A disk that is nearly full takes some writes and refuses others. */
#define RETELL_AFTER_NS (600 * SECOND_NS)

/* What the database has of the open chunk. It changes only when a transaction has been committed.
 */
struct progress {
    int64_t service;
    int64_t run;
    int64_t chunk; /* 0 until it has a row */
    struct chunk_mark mark;
    size_t counted_entries; /* those that are in the minutes' totals */
    int64_t added_bytes;    /* in its parts but the first, which has all that is live */
};

struct disk_writer {
    struct disk *disk;
    uid_t user;
    char name[STORED_NAME_MAX];
    int64_t identity;
    int lock;
    uint32_t generation; /* the disk's, when the lock was taken */
    bool has_waited;     /* for the lock */
    bool has_twin;       /* the lock's holder is storing this same run */
    struct trouble trouble;
    int64_t since_ms; /* of the run */
    int64_t ended_ms; /* or 0 */
    struct open_chunk open;
    struct progress saved;
};

struct disk_writer *disk_writer_new(struct disk *disk, uid_t user, const char *name,
                                    int64_t identity)
{
    struct disk_writer *const writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    *writer = (struct disk_writer){.disk = disk, .user = user, .identity = identity, .lock = -1};
    (void)snprintf(writer->name, sizeof writer->name, "%s", name);
    return writer;
}

static void tell(const struct disk *disk, const struct reason *text)
{
    disk->config.say(disk->config.context, text->text);
}

static void note_trouble(const struct disk *disk, struct trouble *trouble, bool failed)
{
    struct reason text;
    const int64_t now_ns = monotonic_ns();
    if (failed == trouble->is_told ||
        (failed && trouble->told_ns != 0 && now_ns - trouble->told_ns < RETELL_AFTER_NS))
        return;
    if (failed)
        explain(&text, 0, "not recording for now: %s", disk->why.text);
    else
        explain(&text, 0, "recording in %s again", disk->directory);
    *trouble = (struct trouble){failed, failed ? now_ns : trouble->told_ns};
    tell(disk, &text);
}

/* The writer of a run that has just ended may still be finishing. This waits with the database
 * unlocked, so that it can. */
static void await_last_writer(struct disk_writer *writer)
{
    for (int i = 0; !writer->has_waited && i < LOCK_TRIES &&
                    service_is_locked(writer->disk, writer->user, writer->name);
         i++)
        usleep(LOCK_PAUSE_US);
    writer->has_waited = true;
}

static void take_lock(struct disk_writer *writer)
{
    struct disk *const disk = writer->disk;
    if (disk->error || (writer->lock >= 0 && writer->generation == disk->generation))
        return;
    close_fd(&writer->lock);
    writer->lock = lock_service(disk, writer->user, writer->name);
    writer->generation = disk->generation;
    writer->saved.chunk = 0;
    if (writer->lock == -EAGAIN)
        database_fail(disk, -EALREADY,
                      "another pprofd is writing the service \"%s\" to the store %s; give this one "
                      "another --name",
                      writer->name, disk->directory);
    else if (writer->lock < 0)
        database_fail(disk, -EIO, "cannot lock the store %s: %s", disk->directory,
                      strerror(-writer->lock));
}

static int64_t run_with_name(const struct disk_writer *writer, sqlite3_stmt *statement)
{
    sqlite3_bind_text(statement, sqlite3_bind_parameter_count(statement), writer->name, -1,
                      SQLITE_STATIC);
    return database_finish(writer->disk, statement);
}

static int64_t find_service(const struct disk_writer *writer)
{
    return run_with_name(
        writer,
        QUERY(writer->disk, "SELECT id FROM services WHERE user = ? AND name = ?", writer->user));
}

static int64_t stored_until_ms(const struct disk_writer *writer)
{
    return RUN(writer->disk, "SELECT until_ms FROM runs WHERE service = ? AND identity = ?",
               find_service(writer), writer->identity);
}

/* Negative if the store cannot be read. */
static int64_t read_stored_until_ms(const struct disk_writer *writer)
{
    database_begin(writer->disk, false);
    const int64_t until_ms = stored_until_ms(writer);
    const int error = database_end(writer->disk, NULL);
    return error < 0 ? error : MINIMUM(MAXIMUM(until_ms, 0), CHUNK_SECOND_LIMIT * 1000 - 1);
}

int64_t disk_writer_stored_until_ns(struct disk_writer *writer)
{
    int64_t until_ms = read_stored_until_ms(writer);
    if (until_ms == -EBADMSG && repair_database(writer->disk))
        until_ms = read_stored_until_ms(writer);
    return until_ms < 0 ? clock_ns(CLOCK_REALTIME) : until_ms * MILLISECOND_NS;
}

/* Any of the rows may be there already, or may have been evicted or lost. */
static void make_rows(const struct disk_writer *writer, struct progress *progress)
{
    struct disk *const disk = writer->disk;
    const int64_t since_ms = chunk_state(&writer->open.chunk)->since_ms;
    run_with_name(writer,
                  QUERY(disk,
                        "INSERT INTO services (user, history_seconds, name) VALUES (?1, ?2, ?3)"
                        " ON CONFLICT (user, name) DO UPDATE SET history_seconds = ?2",
                        writer->user, disk->config.history_ns / SECOND_NS));
    const int64_t service = progress->service = find_service(writer);
    RUN(disk, "UPDATE runs SET ending = ? WHERE service = ? AND ending = ?", RUN_LEFT, service,
        RUN_GOING_ON);
    RUN(disk,
        "INSERT INTO runs (service, identity, since_ms, ending, code) VALUES (?1, ?2, ?3, ?4, 0)"
        " ON CONFLICT (service, identity) DO UPDATE SET ending = ?4",
        service, writer->identity, writer->since_ms, RUN_GOING_ON);
    progress->run = RUN(disk, "SELECT id FROM runs WHERE service = ? AND identity = ?", service,
                        writer->identity);
    if (progress->mark.rows[CHUNK_STATES] > 0)
        parts_delete_chunk(
            disk, RUN(disk, "SELECT id FROM chunks WHERE run = ? AND since_ms = ? AND NOT sealed",
                      progress->run, since_ms));
    seal_chunks(disk, service);
    RUN(disk, "INSERT INTO chunks VALUES (NULL, ?, ?, 0, ?, 0, ?, 0, 0, 0, 0)", service,
        progress->run, AWAITS_ROLL_UP, since_ms);
    progress->chunk = disk->error ? 0 : sqlite3_last_insert_rowid(disk->database);
    progress->mark = (struct chunk_mark){0};
    progress->added_bytes = 0;
}

static void update_run(const struct disk_writer *writer, int64_t run)
{
    const struct chunk *const chunk = &writer->open.chunk;
    const struct chunk_state *const state = chunk_state(chunk);
    const struct chunk_mapping *const program = chunk_row(chunk, CHUNK_MAPPINGS, state->program);
    const char *const texts[] = {chunk_text(chunk, state->command),
                                 chunk_text(chunk, program->build_id)};
    sqlite3_stmt *const update =
        QUERY(writer->disk,
              "UPDATE runs SET until_ms = ?2, pid = ?3, kinds = ?4, hz = ?5, heap_rate_bytes = ?6,"
              " command = ?7, build_id = ifnull(nullif(?8, ''), build_id) WHERE id = ?1",
              run, state->until_ms, (int64_t)state->pid, (int64_t)state->kinds, (int64_t)state->hz,
              (int64_t)state->heap_rate_bytes);
    sqlite3_bind_text(update, 7, texts[0], (int)strnlen(texts[0], RUN_COMMAND_MAX), SQLITE_STATIC);
    sqlite3_bind_text(update, 8, texts[1], (int)strnlen(texts[1], 2 * BUILD_ID_MAX), SQLITE_STATIC);
    database_finish(writer->disk, update);
}

static void update_minutes(const struct disk_writer *writer, const struct progress *progress)
{
    const struct chunk *const chunk = &writer->open.chunk;
    const struct chunk_state *const state = chunk_state(chunk);
    const int64_t last = state->until_ms / 60000;
    const int64_t first = MAXIMUM((state->since_ms / 1000 - POINTS_LATENESS_SECONDS) / 60,
                                  last + 1 - MINUTES_AT_ONCE_MAX);
    struct timeline_point each[MINUTES_AT_ONCE_MAX];
    const struct points points = {each, (size_t)(last + 1 - first), first * 60, 60};
    memset(each, 0, points.count * sizeof *each);
    points_add(&points, chunk, progress->counted_entries);
    for (size_t i = 0; i < points.count; i++)
        if (each[i].cpu_ns != 0 || each[i].waiting_ns != 0 || each[i].memory_bytes != 0)
            RUN(writer->disk,
                "INSERT INTO minutes VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT (run, minute) DO "
                "UPDATE SET"
                " cpu_ns = cpu_ns + ?3, waiting_ns = waiting_ns + ?4, memory_bytes = "
                "max(memory_bytes, ?5)",
                progress->run, first + (int64_t)i, each[i].cpu_ns, each[i].waiting_ns,
                each[i].memory_bytes);
}

static void write_rows(const struct disk_writer *writer, struct progress *progress)
{
    struct disk *const disk = writer->disk;
    const struct chunk *const chunk = &writer->open.chunk;
    if (RUN(disk, "SELECT id FROM chunks WHERE id = ?", progress->chunk) == 0)
        make_rows(writer, progress);
    CLEANUP(buffer_free) struct buffer part = {0};
    const int error = disk->error ? 0 : part_make(chunk, &progress->mark, false, &part);
    if (error < 0)
        database_fail(disk, error, "a second of the service \"%s\" is too large to store",
                      writer->name);
    part_insert(disk, progress->chunk, &part);
    RUN(disk, "UPDATE chunks SET first_second = ?, until_ms = ?, age = ? WHERE id = ?",
        writer->open.first_second, chunk_state(chunk)->until_ms, retention_now(disk),
        progress->chunk);
    update_run(writer, progress->run);
    update_minutes(writer, progress);
    retention_enforce(disk, progress->chunk);
    progress->added_bytes += progress->mark.rows[CHUNK_STATES] > 0 ? (int64_t)part.size : 0;
    progress->mark = chunk_mark(chunk);
    progress->counted_entries = chunk_count(chunk, CHUNK_ENTRIES);
}

static int try_to_save(struct disk_writer *writer)
{
    database_begin(writer->disk, true);
    take_lock(writer);
    struct progress progress = writer->saved;
    if (writer->disk->error == 0)
        write_rows(writer, &progress);
    const int error = database_end(writer->disk, NULL);
    if (error == 0)
        writer->saved = progress;
    return error;
}

static bool is_saved(const struct disk_writer *writer)
{
    return writer->saved.mark.rows[CHUNK_STATES] == chunk_count(&writer->open.chunk, CHUNK_STATES);
}

static int save(struct disk_writer *writer)
{
    struct disk *const disk = writer->disk;
    if (is_saved(writer))
        return writer->open.chunk.error;
    await_last_writer(writer);
    int error = try_to_save(writer);
    if (error == -EBADMSG && repair_database(disk))
        error = try_to_save(writer);
    writer->has_twin = error == -EALREADY && read_stored_until_ms(writer) > 0;
    const bool is_own = error == -EALREADY || error == -EFBIG;
    if (is_own || error == 0)
        note_trouble(disk, &writer->trouble, is_own);
    if (!is_own)
        note_trouble(disk, &disk->trouble, error < 0);
    return error;
}

static void tell_of_clock_step(const struct disk_writer *writer, int64_t step_ms)
{
    struct disk *const disk = writer->disk;
    const int64_t now_ns = monotonic_ns();
    struct reason text;
    if (disk->step_told_ns != 0 && now_ns - disk->step_told_ns < RETELL_AFTER_NS)
        return;
    disk->step_told_ns = now_ns;
    explain(&text, 0,
            "the system clock has jumped %s by %.1f s; what is in the store %s keeps the times "
            "that it had",
            step_ms > 0 ? "ahead" : "back", (double)llabs(step_ms) / 1000, disk->directory);
    tell(disk, &text);
}

/* What could not be saved of the last chunk is lost here, and profiles then tell of the gap. */
static void begin_chunk_if_due(struct disk_writer *writer, const struct chunk_state *news)
{
    struct open_chunk *const open = &writer->open;
    const int64_t step_ms = open_chunk_clock_step_ms(open, news);
    if (step_ms != 0)
        tell_of_clock_step(writer, step_ms);
    if (!writer->has_twin && !open_chunk_is_empty(open) && open_chunk_is_continued_by(open, news) &&
        !open_chunk_is_full(open, writer->disk->config.history_ns) &&
        writer->saved.added_bytes < disk_chunk_bytes_max(writer->disk))
        return;
    if (!writer->has_twin)
        save(writer);
    open_chunk_restart(open, news);
    writer->saved = (struct progress){0};
}

int disk_writer_add(struct disk_writer *writer, const struct chunk *news)
{
    if (chunk_count(news, CHUNK_STATES) > 0) {
        if (writer->since_ms == 0)
            writer->since_ms = chunk_state(news)->since_ms;
        begin_chunk_if_due(writer, chunk_state(news));
        open_chunk_add(&writer->open, news);
    }
    return save(writer);
}

size_t disk_writer_memory_bytes(const struct disk_writer *writer)
{
    return chunk_memory_bytes(&writer->open.chunk);
}

void disk_writer_note_end(struct disk_writer *writer, int64_t unix_ns)
{
    writer->ended_ms = unix_ns / MILLISECOND_NS;
}

void disk_writer_close(struct disk_writer *writer, enum run_ending ending, int code)
{
    if (!writer)
        return;
    struct disk *const disk = writer->disk;
    save(writer);
    if (writer->lock >= 0) {
        database_begin(disk, true);
        const int64_t service = find_service(writer);
        /* Its last news may not have been saved. */
        const int64_t end_ms =
            MAXIMUM(chunk_state(&writer->open.chunk)->until_ms, writer->ended_ms);
        RUN(disk,
            "UPDATE runs SET ending = ?, code = ?, until_ms = max(until_ms, ?) WHERE service = ? "
            "AND identity = ?",
            ending, code, ending == RUN_LEFT ? 0 : end_ms, service, writer->identity);
        database_end(disk, NULL);
        /* Apart, since it takes room that a full disk may not have. */
        database_begin(disk, true);
        seal_chunks(disk, service);
        database_end(disk, NULL);
    }
    close_fd(&writer->lock);
    chunk_free(&writer->open.chunk);
    free(writer);
}
