/* Answers requests from a store on disk, with the routes and the page of a live service. */
#pragma once

#include "daemon/disk/disk.h"
#include "web/web.h"

/* One set of routes stands for each service in turn: all that a request needs of its service is
 * read before archive_answer returns. */
struct archive {
    struct web web; /* its loop and its server are the daemon's */
    struct disk *disk;
    struct profile_service service;
    struct settings settings;
    struct stored_service stored;
    unsigned open_count;
};

/* `archive` is zeroed but for its open loop. The disk and the token outlive it. */
int archive_open(struct archive *archive, struct disk *disk, const struct settings *settings,
                 const char *token);
/* After the server has been freed. */
void archive_close(struct archive *archive);
void archive_answer(struct archive *archive, const struct stored_service *stored,
                    struct http_request *request);
