/* Queues a member's samples, and sends them with their modules and its reports. This is the part
 * that member.c calls; member.h has the functions that fill the queue. */
#pragma once

#include "collector/embedded/member.h"

/* Sends `member->message` at once, with `*fd` if there is one. */
int member_send_message(struct member *member, const int *fd);

/* Sends as much as the socket takes, and then a report if one is due. */
void outbox_transmit(struct member *member);
/* Whether the leader has read all that was sent, and nothing is waiting for room. */
bool outbox_is_delivered(const struct member *member);
/* For a process that is leaving. Waits, within a bound, if the leader must read its clock first. */
void outbox_deliver_backlog(struct member *member);
/* Call it when every sample has been sent, and with it each file that the leader needs. */
void outbox_release_files(struct member *member);

void outbox_drop_live_values(struct member *member);
/* For a process that has just taken the lead. */
void outbox_move_to_store(struct member *member);
