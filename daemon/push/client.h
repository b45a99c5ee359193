/* The side of --push-otlp and --push-pyroscope that has the news. It hands that to pprofd-push,
 * which alone holds the credentials and talks to receivers. One thread at a time uses it, and
 * between opening and closing, nothing here waits. */
#pragma once

#include "collector/store/service.h"
#include "daemon/push/protocol.h"
#include "daemon/supervise/helper.h"
#include "proto/chunk.h"

/* Zeroed, it is off, and all but the first function do nothing. */
struct push_client {
    bool is_on;
    struct helper helper;
    struct buffer unsent;
    size_t sent_size;
    enum pusher_state state;
    _Atomic uint64_t values[PUSH_FIGURE_COUNT * PUSH_PROTOCOL_COUNT];
    struct web_figures figures; /* those values, which any thread may read */
};

/* Starts pprofd-push if the settings have a receiver. It reads its files with the caller's present
 * rights and directory. Call it before starting any thread. */
int push_client_open(struct push_client *client, const struct settings *settings,
                     struct reason *why);
/* Has all that it holds sent, and waits a little over PUSH_FINISH_NS for that. */
void push_client_close(struct push_client *client);

/* See struct push_order. If the news has failed or cannot be passed on, that is counted as a loss,
 * and the source's heap is not pushed until news restates what is live. */
int push_client_add(struct push_client *client, uint64_t source, const char *service,
                    const struct chunk *news);
void push_client_end(struct push_client *client, uint64_t source);

/* Sends what it can, and prints what pprofd-push has to say. Call it when the socket has become
 * readable, or writable while there is a backlog. The socket is -1 once pprofd-push has gone. */
void push_client_exchange(struct push_client *client);

static inline size_t push_client_backlog_bytes(const struct push_client *client)
{
    return client->unsent.size;
}

/* For struct web_config. */
static inline const struct web_figures *push_client_figures(const struct push_client *client)
{
    return client->is_on ? &client->figures : NULL;
}
