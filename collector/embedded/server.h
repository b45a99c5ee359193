/* The web module and its thread, in the process that leads. Called by the collector, with the
 * agent's lock held. */
#pragma once

#include "collector/store/service.h"

#include <pthread.h>

struct agent;

struct server {
    struct agent *agent;
    const struct web_module *module;
    struct web *web;
    struct web_config config;
    pthread_t thread;
    bool running;
    _Atomic bool pausing; /* any other interruption is for exports_serve */
    _Atomic bool drain;
    _Atomic uint32_t starts;
    _Atomic uint32_t ends;
    /* A forked child may no longer be able to read these, so they are kept. */
    bool has_token;
    char token[TOKEN_MAX];
    struct buffer command_line;
};

/* Any thread may load the module ahead of time, with the lock or while there is no collector. */
int server_load(struct server *server, struct reason *why);
/* Reads the token now, for a process that may lead later and then be unable to. */
void server_preload_token(struct server *server);
/* Serves the agent's requests on a listener, which it takes over; -1 opens the settings' address.
 */
int server_open(struct server *server, int listener, struct reason *why);
int server_listener(const struct server *server);
/* Has the thread call exports_serve soon. */
void server_serve_exports(struct server *server);

/* Ends the thread, letting go of the lock meanwhile. With `drain`, finished requests are answered
 * first. False if the thread is stuck, in which case it ends when it can. */
bool server_pause(struct server *server, bool drain);
/* The same, but a thread that is stuck goes on serving when it can. */
bool server_try_pause(struct server *server);
int server_resume(struct server *server);

/* Closes the port. `destroy` frees the server as well. */
void server_close(struct server *server, bool destroy);
/* For a forked child, which has neither the thread nor the descriptors. */
void server_forget(struct server *server);
/* The next server reads its token afresh. */
void server_forget_settings(struct server *server);
