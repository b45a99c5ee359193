/* What attaching and supervising share: a session, and the server, the file, the store and the
 * receivers that its profiles go to. Whatever needs root is done before anything of the profiled
 * process is read. */
#pragma once

#include "daemon/gather/recording.h"
#include "daemon/gather/serving.h"
#include "daemon/gather/wakeups.h"
#include "daemon/output/destination.h"
#include "daemon/push/feeder.h"
#include "daemon/record/recorder.h"

/* How the comment on a profile that was cut short begins. */
#define ALL_ENDED_REASON "the process ended"
#define STOPPED_REASON "pprofd was stopped"

struct profiler {
    struct settings *settings;
    struct destination destination; /* with settings->output */
    struct recording recording;
    struct recorder recorder; /* with settings->store */
    struct feeder feeder;     /* with settings_push */
    struct serving serving;
    bool has_left_root; /* or has tried to */
    struct session *session;
    struct wakeups wakeups;
};

/* Opens the output, the store and, with `serves`, the port; gives up root's powers over all but
 * `pid`; and opens the session. Call profiler_close whatever the result. */
int profiler_open(struct profiler *profiler, struct settings *settings, bool serves, pid_t pid,
                  bool with_descendants, struct reason *why);
/* Once the session has its process: begins the recording, as recording_begin, and starts the
 * server, as serving_start. */
int profiler_start(struct profiler *profiler, int64_t duration_ns,
                   const struct buffer *command_line, const char *what, struct reason *why);
/* Writes the output, if there is one, and its summary on stderr. */
int profiler_write_output(struct profiler *profiler, struct reason *why);
/* Open requests get what they have, with a comment that starts with `reason`. */
void profiler_close(struct profiler *profiler, const char *reason);
