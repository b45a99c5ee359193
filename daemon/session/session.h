/* The gatherer, as it runs in a pprofd process: it follows the profiled processes and gathers their
 * samples for the open requests. One thread calls these functions; any may call the service's. */
#pragma once

#include "collector/channel/family_key.h"
#include "collector/store/service.h"

enum session_state {
    SESSION_ON,
    SESSION_WOKEN, /* a watched descriptor is readable */
    SESSION_ENDED, /* every process has ended */
};

struct session;

/* Null on failure. The settings outlive the session. `web` writes the profiles that the processes
 * ask for. Call either session_attach or session_supervise next, once. */
struct session *session_open(const struct settings *settings, const struct web_module *web,
                             struct reason *why);
void session_close(struct session *session);

/* Samples a running process by perf events. `pid` may be the id of any of its threads. With
 * `children`, its descendants too, present and future. */
int session_attach(struct session *session, pid_t pid, bool children, struct reason *why);
/* Follows a process and its descendants, which join on `listener`, from family_listen(key). The
 * session owns that descriptor, whatever the result. The process need not be the caller's child. It
 * executes its program only after this has returned, and once it has ended it stays a zombie until
 * the caller has taken its last profile. `library` is libpprofd.so, open for reading. */
int session_supervise(struct session *session, pid_t pid, int listener,
                      const struct family_key *key, int library, struct reason *why);

/* Valid until the session is closed. */
const struct profile_service *session_service(struct session *session);
/* Of the first process, as it was when the session began. Each argument ends with NUL. */
pid_t session_pid(const struct session *session);
const struct buffer *session_command_line(const struct session *session);

/* Calls `changed` now, and from session_turn whenever another process takes the lead: the first
 * has it, and then the oldest that is left. */
void session_follow_leader(struct session *session, void (*changed)(void *context, pid_t pid),
                           void *context);

/* Makes session_turn return while `fd` is readable. The descriptor stays the caller's. */
int session_watch(struct session *session, int fd);
/* Does what is due, and waits for more. Once every process has ended, it returns SESSION_ENDED
 * without waiting, and leaves the open requests open. */
enum session_state session_turn(struct session *session);
/* Ends one request's window now, if it is still open, with no comment. On return the request can be
 * taken, and holds every sample so far. */
void session_finish(struct session *session, struct profile_request *request);
/* Brings the history up to date, as a request for every kind would. */
void session_flush(struct session *session);
/* As session_finish, for every open request. Those that end early get a comment that starts with
 * `reason`. */
void session_cut_short(struct session *session, const char *reason);
