/* The web server of a pprofd process, on a thread of its own. */
#pragma once

#include "daemon/session/session.h"

#include <pthread.h>

struct serving {
    struct settings *settings;
    char token[TOKEN_MAX];
    int listener;
    const struct web_figures *figures; /* or null; set it before starting */
    struct web *web;                   /* null unless it is running */
    pthread_t thread;
};

/* Reads the token and opens the port, which may both need root. The settings have their name. */
int serving_open(struct serving *serving, struct settings *settings, struct reason *why);
/* Starts to answer, and tells stderr where, as "`what` at URL". The store may be null. It and the
 * command line outlive the server. */
int serving_start(struct serving *serving, struct session *session, const struct web_store *store,
                  const struct buffer *command_line, const char *what, struct reason *why);
/* Answers the open requests with what they have and a comment that starts with `reason`, and
 * closes the port. A Unix socket's file is left for listen_remove. */
void serving_stop(struct serving *serving, struct session *session, const char *reason);
