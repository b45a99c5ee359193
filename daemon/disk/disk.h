/* A store on disk: a folder with one SQLite database of chunks. docs/store.md has the format.
 * Any number of processes may read it and write it, but each service has one writer at a time.
 * One thread at a time uses a struct disk and its writers. */
#pragma once

#include "collector/store/service.h"
#include "proto/address_names.h"
#include "proto/chunk_names.h"

enum { STORED_NAME_MAX = SERVICE_NAME_MAX + 16 };

struct disk;
struct disk_writer;

/* For reading alone. Fails if there is no store there, or one of a newer format. */
int disk_open(const char *directory, struct disk **disk, struct reason *why);

struct disk_config {
    const char *directory;
    int64_t bytes_max;
    int64_t history_ns;
    /* One line for the user, when recording stops and when it resumes. */
    void (*say)(void *context, const char *text);
    void *context;
};

/* For writing and reading. It touches nothing until it is first used, and tries again at each use
 * after a failure. Null if there is no memory. */
struct disk *disk_new(const struct disk_config *config);
/* Its writers must have been closed. */
void disk_close(struct disk *disk);

/* A service is a user and a name. */
struct stored_service {
    int64_t id; /* until the store is next written */
    uid_t user;
    char name[STORED_NAME_MAX];
    int64_t first_unix_ns; /* when the oldest of its runs began */
    struct run last_run;
    uint32_t kinds; /* bit (1 << kind) for each profile that was on in that run */
    int hz;
    int64_t history_ns;
};

/* Fills an empty buffer with each struct stored_service that has a run, by name. */
int disk_list_services(struct disk *disk, struct buffer *services, struct reason *why);
/* -ESRCH if it has no run. */
int disk_find_service(struct disk *disk, uid_t user, const char *name,
                      struct stored_service *service, struct reason *why);

/* Fills an empty chunk, which the caller frees whatever the result, for stored_snapshot. A query
 * with no `from` or `to` is for the last moment that was recorded, or for the last `duration_ns`.
 * -ERANGE if nothing of that time is held. */
int disk_read_profile(struct disk *disk, const struct stored_service *service,
                      const struct profile_query *query, struct chunk *chunk, struct reason *why);
/* As in struct profile_service. With no range, it is the last quarter of an hour that is held. */
int disk_read_timeline(struct disk *disk, const struct stored_service *service,
                       const struct timeline_query *query, struct timeline *timeline,
                       struct reason *why);
/* Fills an empty buffer with the last run's arguments, each of which ends with NUL. */
int disk_read_command_line(struct disk *disk, const struct stored_service *service,
                           struct buffer *command_line, struct reason *why);
/* Offers every location that is held of the service. Their addresses are each file's own. */
int disk_name_addresses(struct disk *disk, const struct stored_service *service,
                        struct address_names *names, struct reason *why);

/* Such as "process 12 was killed by signal 11 (SIGSEGV) at 2026-03-01T12:00:00Z". */
void run_describe(const struct run *run, struct reason *text);

/* Records one run of a service. `identity` tells the run from every other, so that a later writer
 * can go on with it. Null if there is no memory. */
struct disk_writer *disk_writer_new(struct disk *disk, uid_t user, const char *name,
                                    int64_t identity);
/* Until when an earlier writer stored that run, or 0. If the store cannot be read it is the
 * present, since a gap is told of and seconds that are stored twice are not. */
int64_t disk_writer_stored_until_ns(struct disk_writer *writer);
/* Takes a chunk from chunk_from_news or chunk_decode, whose times follow on from the last one's. It
 * is on disk if the result is 0. After a failure, which the user is told of, the last minutes are
 * kept for the next call to write. A chunk with no rows only tries that. */
int disk_writer_add(struct disk_writer *writer, const struct chunk *news);
size_t disk_writer_memory_bytes(const struct disk_writer *writer);
/* A time until which the run lasted, in case the last news does not come. */
void disk_writer_note_end(struct disk_writer *writer, int64_t unix_ns);
/* Records how the run ended, and frees the writer. Accepts null. */
void disk_writer_close(struct disk_writer *writer, enum run_ending ending, int code);
