/* The web module and its thread, in the process that leads. Called by the collector, with the
 * agent's lock held. */
#pragma once

#include "collector/store/service.h"

/* Any thread may load the module ahead of time, with the lock or while there is no collector. */
int server_load(struct reason *why);
/* Reads the token now, for a process that may lead later and then be unable to. */
void server_preload_token(void);
/* Serves `agent.requests` on a listener, which it takes over; -1 opens the settings' address. */
int server_open(int listener, struct reason *why);
int server_listener(void);
/* Has the thread call exports_serve soon. */
void server_serve_exports(void);

/* Ends the thread, letting go of the lock meanwhile. With `drain`, finished requests are answered
 * first. False if the thread is stuck, in which case it ends when it can. */
bool server_pause(bool drain);
int server_resume(void);

/* Closes the port. `destroy` frees the server as well. */
void server_close(bool destroy);
/* For a forked child, which has neither the thread nor the descriptors. */
void server_forget(void);
/* The next server reads its token afresh. */
void server_forget_settings(void);
