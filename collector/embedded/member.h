/* A member's end of the family: it finds the leader, or failing that takes the lead, and hands
 * over its samples. It never blocks on the leader; what cannot be sent waits, within a cap. */
#pragma once

#include "collector/gather/sample.h"

/* Forgets the leader and all that was owed to it. The first search is after `delay_ns`. */
void member_reset(int64_t delay_ns, bool forked);
/* Joins or leads, now. */
int member_seek(bool may_lead, struct reason *why);

/* The heap's live values are dropped if the leader that asked for them is lost. */
void member_queue(const struct sample *sample);
void member_note(enum profile_kind kind, const char *text);
void member_read(void);
/* Sends what it can, and returns when it must be called next. */
int64_t member_tick(bool routine);
/* Sends what it can, and says that the process is leaving. */
void member_say_goodbye(void);
