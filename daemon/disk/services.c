#include "daemon/disk/services.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/base/instant.h"
#include "daemon/disk/locks.h"

#include <errno.h>
#include <string.h>

enum { SERVICES_MAX = 1 << 16, HISTORY_SECONDS_MAX = INT32_MAX };

/* The last run is the one that was written last, whatever the clock said. */
#define SERVICES_AND_LAST_RUNS                                                                     \
    "SELECT " RUN_COLUMNS ", services.id, user, name, kinds, hz, history_seconds,"                 \
    " (SELECT min(since_ms) FROM runs WHERE service = services.id) FROM services"                  \
    " JOIN runs ON runs.id = (SELECT max(id) FROM runs WHERE service = services.id)"

struct run run_from_row(const struct disk *disk, const struct stored_service *service,
                        sqlite3_stmt *row)
{
    const int64_t ending = sqlite3_column_int64(row, 1);
    struct run run = {.pid = sqlite3_column_int(row, 0),
                      .ending = ending >= 0 && ending < RUN_ENDING_COUNT ? ending : RUN_ENDED,
                      .code = sqlite3_column_int(row, 2),
                      .start_unix_ns = column_milliseconds(row, 3) * MILLISECOND_NS,
                      .end_unix_ns = column_milliseconds(row, 4) * MILLISECOND_NS};
    column_text(row, 5, run.build_id, sizeof run.build_id);
    column_text(row, 6, run.command, sizeof run.command);
    const bool was_seen_going_on = service->last_run.ending == RUN_GOING_ON &&
                                   service->last_run.start_unix_ns == run.start_unix_ns;
    if (run.ending == RUN_GOING_ON && !was_seen_going_on &&
        !service_is_locked(disk, service->user, service->name))
        run.ending = RUN_LEFT;
    return run;
}

static struct stored_service service_from_row(const struct disk *disk, sqlite3_stmt *row)
{
    const int64_t history_seconds = sqlite3_column_int64(row, RUN_COLUMN_COUNT + 5);
    struct stored_service service = {
        .id = sqlite3_column_int64(row, RUN_COLUMN_COUNT),
        .user = (uid_t)sqlite3_column_int64(row, RUN_COLUMN_COUNT + 1),
        .first_unix_ns = column_milliseconds(row, RUN_COLUMN_COUNT + 6) * MILLISECOND_NS,
        .kinds = (uint32_t)sqlite3_column_int(row, RUN_COLUMN_COUNT + 3),
        .hz = sqlite3_column_int(row, RUN_COLUMN_COUNT + 4),
        .history_ns = MINIMUM(MAXIMUM(history_seconds, 1), HISTORY_SECONDS_MAX) * SECOND_NS};
    column_text(row, RUN_COLUMN_COUNT + 2, service.name, sizeof service.name);
    service.last_run = run_from_row(disk, &service, row);
    return service;
}

static void list(struct disk *disk, struct buffer *services)
{
    STATEMENT rows =
        QUERY(disk, SERVICES_AND_LAST_RUNS " ORDER BY name, user LIMIT ?", SERVICES_MAX);
    while (database_next(disk, rows)) {
        const struct stored_service service = service_from_row(disk, rows);
        if (buffer_append(services, &service, sizeof service) < 0)
            database_fail(disk, -ENOMEM, "there is too little memory to list the store");
    }
}

int disk_list_services(struct disk *disk, struct buffer *services, struct reason *why)
{
    database_begin(disk, false);
    list(disk, services);
    return database_end(disk, why);
}

static void find(struct disk *disk, uid_t user, const char *name, struct stored_service *service)
{
    STATEMENT row = QUERY(disk, SERVICES_AND_LAST_RUNS " WHERE user = ? AND name = ?", user);
    sqlite3_bind_text(row, 2, name, -1, SQLITE_STATIC);
    if (database_next(disk, row))
        *service = service_from_row(disk, row);
    else
        database_fail(disk, -ESRCH, "the store %s has nothing of \"%s\"", disk->directory, name);
}

int disk_find_service(struct disk *disk, uid_t user, const char *name,
                      struct stored_service *service, struct reason *why)
{
    database_begin(disk, false);
    find(disk, user, name, service);
    const int error = database_end(disk, why);
    if (error < 0 || service->last_run.ending != RUN_LEFT)
        return error;
    /* A writer may have stored its ending, and let go of its lock, since that look began. */
    database_begin(disk, false);
    find(disk, user, name, service);
    return database_end(disk, why);
}

void run_describe(const struct run *run, struct reason *text)
{
    char time[INSTANT_TEXT_MAX];
    const char *const name = sigabbrev_np(run->code);
    instant_format(run->end_unix_ns, time);
    switch (run->ending) {
    case RUN_GOING_ON:
        explain(text, 0, "process %d is running, and is recorded until %s", run->pid, time);
        break;
    case RUN_EXITED:
        explain(text, 0, "process %d exited with status %d at %s", run->pid, run->code, time);
        break;
    case RUN_SIGNALLED:
        explain(text, 0, "process %d was killed by signal %d%s%s%s at %s", run->pid, run->code,
                name ? " (SIG" : "", name ? name : "", name ? ")" : "", time);
        break;
    case RUN_OUT_OF_MEMORY:
        explain(text, 0, "process %d was killed by the OOM killer (out of memory) at %s", run->pid,
                time);
        break;
    case RUN_LEFT:
        explain(text, 0, "process %d was last seen at %s, when pprofd was stopped or killed",
                run->pid, time);
        break;
    default:
        explain(text, 0, "process %d ended at %s, and how is not known", run->pid, time);
    }
}
