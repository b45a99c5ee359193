/* The collector thread: it runs the gatherer, and acts as the family's leader or as a member. Apart
 * from the first two, these are called on that thread with the lock held. */
#pragma once

#include "collector/gather/sample.h"

struct agent;

/* The thread's body. Its argument is the agent. */
void *collector_main(void *context);
/* Asks it for some enum call bits, from a host's thread. False if it did not answer in time. */
bool collector_call(struct agent *agent, uint32_t calls, int64_t timeout_ns);

/* Waits until something happens or the deadline passes, and then does what is due. */
void collector_turn(struct agent *agent, int64_t deadline_ns);
void collector_flush(struct agent *agent, const struct flush *flush);
/* Gets a descriptor for every module that is mapped now. */
void collector_open_files(struct agent *agent);
/* In a forked child, frees what was the parent's. It is put off, since most children exec. */
void collector_free_inherited(struct agent *agent);
