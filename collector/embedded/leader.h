/* The process that holds the port: it keeps the store, and runs each flush across the family. */
#pragma once

#include "collector/gather/sample.h"

/* Takes over both sockets. With -1 for `port`, it opens the settings' address. */
int leader_begin(int family, int port, struct reason *why);
/* Does what is due, and returns when it must be called next. */
int64_t leader_tick(bool routine);
/* Answers the open requests early and stops serving. `turn` runs the collector until something
 * happens or a deadline passes. */
void leader_finish_requests(const char *reason, void (*turn)(int64_t deadline_ns));
/* Passes the port to a member, if there is one. */
void leader_hand_over(void (*turn)(int64_t deadline_ns));
void leader_dismiss_family(void);
/* Closes the sockets; `destroy` frees all else too. */
void leader_end(bool destroy);
/* In a forked child: frees what the parent kept as leader. */
void leader_abandon(void);
