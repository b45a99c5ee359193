/* The leader's end of the family: it admits members and talks to them. A member is never waited
 * for without a bound. */
#pragma once

#include "collector/embedded/wire.h"

enum { MEMBERS_MAX = 1024 };

/* Takes over a listening socket. */
int members_open(int listener);
/* A forked child has none of the descriptors. */
void members_close(bool forked);

void members_accept(void);
void members_read(uint32_t index);
/* Drops connections that have not said who they are. */
void members_expire(int64_t now_ns);

/* Sends a message without descriptors to all. */
void members_tell(const struct message *message);
void members_flush(const struct flush *flush);
/* Whether all that can be expected to have answered the last flush have. */
bool members_have_flushed(void);
/* Gives up on the others, with a comment on the profiles concerned. */
void members_end_flush(const struct flush *flush);

/* Offers the lead to the member best suited that has not had the offer. False if there is none. */
bool members_offer_lead(int port);
enum offer { OFFER_NONE, OFFER_OPEN, OFFER_TAKEN };
enum offer members_offer(void);

void members_add_counters(struct counters *counters);
