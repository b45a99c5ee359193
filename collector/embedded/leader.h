/* The process that holds the port: it keeps the store, and runs each flush across the family. */
#pragma once

#include "collector/embedded/wire.h"

struct agent;

struct leader {
    struct agent *agent;
    struct flush flush; /* with no kinds, there is none under way */
    int64_t flush_deadline_ns;
    struct message message;
};

/* Takes over both sockets. With -1 for `port`, it opens the settings' address. */
int leader_begin(struct leader *leader, int family, int port, struct reason *why);
/* Does what is due, and returns when it must be called next. */
int64_t leader_tick(struct leader *leader, bool routine);
/* Answers the open requests early and stops serving. This and the next run the collector's loop
 * while they wait for members. */
void leader_finish_requests(struct leader *leader, const char *reason);
/* Passes the port to a member, if there is one. */
void leader_hand_over(struct leader *leader);
void leader_stop_family(struct leader *leader);
/* Closes the sockets; `destroy` frees all else too. */
void leader_end(struct leader *leader, bool destroy);
/* In a forked child: frees what the parent kept as leader. */
void leader_free_inherited(struct leader *leader);
