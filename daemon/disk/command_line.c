/* A run's arguments are in each of its chunks. Its row has only their start, with spaces. */
#include "collector/base/explain.h"
#include "daemon/disk/parts.h"
#include "proto/chunk_arguments.h"

#include <errno.h>
#include <string.h>

static int split_at_spaces(const char *command, struct buffer *command_line)
{
    const int error = buffer_append(command_line, command, strlen(command) + 1);
    for (char *rest = error == 0 ? command_line->data : NULL; rest;)
        strsep(&rest, " ");
    return error;
}

int disk_read_command_line(struct disk *disk, const struct stored_service *service,
                           struct buffer *command_line, struct reason *why)
{
    CLEANUP(chunk_free) struct chunk chunk = {0};
    database_begin(disk, false);
    const int64_t id = RUN(disk,
                           "SELECT max(id) FROM chunks WHERE level = 0 AND"
                           " run = (SELECT max(id) FROM runs WHERE service = ?)",
                           service->id);
    const bool is_loaded = parts_load(disk, id, &chunk);
    int error = database_end(disk, why);
    if (error < 0)
        return error;
    error = is_loaded ? chunk_read_arguments(&chunk, command_line) : -ENOENT;
    if (error == -ENOENT)
        error = split_at_spaces(service->last_run.command, command_line);
    return error < 0 ? explain_errno(why, error, "cannot read the command line") : 0;
}
