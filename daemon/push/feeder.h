/* The gatherer's side of pushing. At each interval, on a thread of its own, it names the history's
 * news and gives it to a push_client. */
#pragma once

#include "daemon/push/client.h"
#include "proto/chunk_names.h"

#include <pthread.h>

/* Zero it, and open its client. While that is off, these functions do nothing. */
struct feeder {
    struct push_client client;
    const struct profile_service *service;
    struct follower *follower;
    struct chunk_origin origin;
    struct symbolizer *symbolizer;
    int64_t interval_ns;
    pthread_t thread;
    int stop_fd; /* an eventfd */
    bool has_started;
};

/* The command line outlives the feeder. */
int feeder_start(struct feeder *feeder, const struct settings *settings,
                 const struct profile_service *service, pid_t pid,
                 const struct buffer *command_line, struct reason *why);
/* Gives the last news, and closes the client. */
void feeder_close(struct feeder *feeder);
