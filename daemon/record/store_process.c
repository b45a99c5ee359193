#include "daemon/record/store_process.h"

#include "collector/base/clock.h"
#include "collector/base/proc.h"
#include "daemon/disk/disk.h"
#include "daemon/disk/ending.h"
#include "daemon/record/link.h"
#include "proto/chunk_bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum {
    /* A program is often moved to a cgroup of its own as it starts. */
    EARLY_REFRESH_MS = 25,
    /* Longer than the gap between news, with which it is done as a rule. */
    REFRESH_MS = 1500,
    /* A first process that exits well, this long before the last, has made way for a daemon. */
    DAEMON_AFTER_SECONDS = 2,
};

#define EARLY_NS (2 * SECOND_NS)

struct store_process {
    const struct settings *settings;
    struct disk *disk;
    struct disk_writer *writer;
    struct ending_watch watch;
    enum run_ending ending;
    int code;
    int64_t ended_unix_ns;
    int64_t last_alive_second; /* in which some thread ran or waited */
    struct link_header reply;
};

static void add_notice(void *context, const char *text)
{
    char *const notices = ((struct store_process *)context)->reply.notices;
    const size_t length = strlen(notices);
    (void)snprintf(notices + length, LINK_NOTICES_MAX - length, "pprofd: %s\n", text);
}

static void watch_first_process(struct store_process *process)
{
    if (process->ending != RUN_GOING_ON)
        return;
    process->ending = ending_watch_read(&process->watch, &process->code);
    process->ended_unix_ns = clock_ns(CLOCK_REALTIME);
    ending_watch_refresh(&process->watch);
}

static void close_run(struct store_process *process)
{
    watch_first_process(process);
    const bool made_way =
        process->ending == RUN_EXITED && process->code == 0 &&
        process->last_alive_second >= process->ended_unix_ns / SECOND_NS + DAEMON_AFTER_SECONDS;
    const enum run_ending ending = process->ending == RUN_GOING_ON ? RUN_LEFT : process->ending;
    disk_writer_note_end(process->writer, process->ended_unix_ns);
    disk_writer_close(process->writer, made_way ? RUN_ENDED : ending, process->code);
    disk_close(process->disk);
}

static int add(struct store_process *process, const struct buffer *body)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    const int error = chunk_decode(body->data, body->size, &chunk);
    if (error < 0)
        return -ENOMEM;
    FOR_EACH_CHUNK_ENTRY (entry, &chunk) {
        const uint64_t series = chunk_site_of(&chunk, entry)->series;
        if (series == SERIES_CPU || series == SERIES_WALL)
            process->last_alive_second =
                MAXIMUM(process->last_alive_second, entry->first_second + entry->seconds - 1);
    }
    return disk_writer_add(process->writer, &chunk);
}

static int find_service(struct store_process *process, struct stored_service *service)
{
    return disk_find_service(process->disk, geteuid(), process->settings->name, service,
                             &process->reply.why);
}

static int read_profile(struct store_process *process, const struct buffer *body,
                        struct buffer *answer)
{
    const struct profile_query *const query = body->data;
    struct stored_service service;
    CLEANUP(chunk_free) struct chunk chunk = {0};
    if (body->size != sizeof *query || (unsigned)query->kind >= PROFILE_KIND_COUNT)
        return -EINVAL;
    int error = find_service(process, &service);
    if (error == 0)
        error = disk_read_profile(process->disk, &service, query, &chunk, &process->reply.why);
    return error < 0 ? error : chunk_encode(&chunk, &(struct chunk_mark){0}, answer);
}

static int read_timeline(struct store_process *process, const struct buffer *body,
                         struct buffer *answer)
{
    struct stored_service service;
    CLEANUP(timeline_free) struct timeline timeline = {0};
    int error =
        body->size == sizeof(struct timeline_query) ? find_service(process, &service) : -EINVAL;
    if (error == 0)
        error =
            disk_read_timeline(process->disk, &service, body->data, &timeline, &process->reply.why);
    const struct buffer pieces[] = {
        {.data = &timeline, .size = sizeof timeline}, timeline.points, timeline.runs};
    for (size_t i = 0; i < COUNT_OF(pieces) && error == 0; i++)
        error = buffer_append(answer, pieces[i].data, pieces[i].size);
    return error;
}

/* False once the run is to be closed. */
static bool answer_request(struct store_process *process, int socket)
{
    struct link_header request;
    CLEANUP(buffer_free) struct buffer body = {0};
    CLEANUP(buffer_free) struct buffer answer = {0};
    if (link_receive(socket, &request, &body) < 0 || request.code == LINK_END)
        return false;
    const int error = request.code == LINK_ADD       ? add(process, &body)
                      : request.code == LINK_PROFILE ? read_profile(process, &body, &answer)
                                                     : read_timeline(process, &body, &answer);
    process->reply.code = error;
    answer.size = error < 0 ? 0 : answer.size;
    link_send(socket, &process->reply, &answer);
    process->reply = (struct link_header){0};
    return true;
}

/* `pprofd attach` takes the id of any thread. */
static pid_t process_of(pid_t id)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(close_fd) const int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const pid_t pid = proc_read_process_id(proc, &text, id);
    return pid ? pid : id;
}

void store_process_run(int socket, const struct settings *settings, pid_t pid)
{
    struct store_process process = {.settings = settings};
    ending_watch_open(&process.watch, process_of(pid));
    process.disk = disk_new(&(struct disk_config){settings->store, settings->store_bytes,
                                                  settings->history_ns, add_notice, &process});
    const int64_t identity =
        process.watch.identity ? process.watch.identity : clock_ns(CLOCK_REALTIME);
    if (!process.disk ||
        !(process.writer = disk_writer_new(process.disk, geteuid(), settings->name, identity)))
        return;
    const int64_t start_ns = monotonic_ns();
    for (bool goes_on = true; goes_on;) {
        struct pollfd inputs[] = {
            {socket, POLLIN, 0},
            {process.ending == RUN_GOING_ON ? process.watch.pidfd : -1, POLLIN, 0}};
        poll(inputs, COUNT_OF(inputs),
             monotonic_ns() - start_ns < EARLY_NS ? EARLY_REFRESH_MS : REFRESH_MS);
        watch_first_process(&process);
        goes_on = !inputs[0].revents || answer_request(&process, socket);
    }
    close_run(&process);
    link_send(socket, &process.reply, &(struct buffer){0});
}
