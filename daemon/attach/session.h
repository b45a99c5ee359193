/* The loop that gathers the target's samples for the open requests. There is one session. */
#pragma once

#include "collector/embedded/requests.h"
#include "daemon/attach/jit_names.h"
#include "daemon/attach/rounds.h"

enum session_state { SESSION_ON, SESSION_TARGET_ENDED, SESSION_INTERRUPTED };

struct session {
    struct lock lock; /* over all the rest, which the web thread reaches through `requests` */
    struct requests requests;
    struct target target;
    struct roster roster;
    struct sampler sampler;
    struct rounds rounds;
    struct jit_names jit_names;
    int signal_fd;
    int64_t next_routine_ns;
    int failed_hz; /* a rate that the sampler could not start at, or 0 */
    struct reason failure;
};

/* Attaches and starts sampling, or returns null. */
struct session *session_open(const struct settings *settings, pid_t pid, struct reason *why);
/* From now on SIGINT and SIGTERM only end the session. Call it before starting any thread. */
void session_catch_signals(void);
/* Does what is due, and waits for more until `deadline_ns` at the latest. Once the session is over,
 * every open request has been cut short and can be taken. */
enum session_state session_turn(struct session *session, int64_t deadline_ns);
