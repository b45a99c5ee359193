/* The perf events that take samples: one for each thread and CPU. The kernel gives copies to the
 * threads and processes that those start, so only the threads that were there first need
 * descriptors.
 *
 * One thread's events are a batch, and the batches that were opened together for a process are a
 * group. A thread that starts meanwhile may have two batches, and only one's samples must count. */
#pragma once

#include "collector/gather/perf/rings.h"
#include "collector/gather/target.h"

struct sampling_event {
    uint64_t id; /* that its samples have, and its copies' too */
    uint32_t batch;
    uint32_t group;
    int fd;
    bool has_chains;
};

/* Zeroed, it has none. */
struct events {
    struct buffer list; /* struct sampling_event; all three numbers only go up */
    uint32_t last_batch;
    uint32_t last_group;
    size_t fds_max;
    bool user_only;     /* the kernel would not let us sample system time */
    bool with_chains;   /* set it for new ones to have the kernel follow frame pointers too */
    bool with_children; /* set it for processes to get copies; before Linux 5.13 they always do */
};

/* Opens a group for a target's threads, and returns its number. Those that there are no descriptors
 * for are the target's `unsampled_threads`. */
int64_t events_open(struct events *events, struct target *target, const struct rings *rings,
                    int64_t period_ns, struct reason *why);
/* Closes the groups that `is_used` rejects, or all if it is null. */
void events_close(struct events *events, bool (*is_used)(void *context, uint32_t group),
                  void *context);

/* Null if it has been closed. */
const struct sampling_event *events_find(const struct events *events, uint64_t id);
bool events_have_batch(const struct events *events, uint32_t batch);

/* Says what to do when the kernel will not let us examine a process. */
int events_explain_refusal(pid_t pid, struct reason *why);
