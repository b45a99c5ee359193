/* The leader's connections to its members: it authenticates them, reads their messages and sends
 * them its own. A member is never waited for without a bound. */
#pragma once

#include "collector/embedded/disposal.h"
#include "collector/embedded/ledger.h"
#include "collector/embedded/wire.h"

enum { MEMBERS_MAX = BY_WORD_SIZE(1024, 256) };

struct agent;
struct peer;

struct peers {
    struct agent *agent;
    int listener;
    struct peer *table;
    uint32_t limit;
    struct counters totals;
    int64_t resident_bytes; /* of all of them */
    struct ledger ledger;
    struct disposal disposal;
    struct peer *successor;
    bool lead_taken;
    int64_t refused_ns;
    struct message message;
};

/* Takes over a listening socket. */
int peers_open(struct peers *peers, int listener);
/* A forked child has none of the descriptors. */
void peers_close(struct peers *peers, bool forked);

void peers_accept(struct peers *peers);
void peers_read(struct peers *peers, uint32_t index);
/* Takes in what reaped members, and those that are new, have sent. It reads each member's clock. */
void peers_read_ended(struct peers *peers);
/* Drops connections that are slow to authenticate, and forgets processes that have ended. */
void peers_maintain(struct peers *peers, int64_t now_ns);

/* Sends a message without descriptors to all. */
void peers_broadcast(struct peers *peers, const struct message *message);
void peers_flush(struct peers *peers, const struct flush *flush);
/* Whether all have answered the last flush, apart from those that missed an earlier one too. */
bool peers_have_flushed(const struct peers *peers);
/* Gives up on the others, with a comment on the profiles concerned. */
void peers_end_flush(struct peers *peers, const struct flush *flush);

/* Offers the lead to the member best suited that has not had the offer. False if there is none. */
bool peers_offer_lead(struct peers *peers, int port);
enum offer { OFFER_NONE, OFFER_OPEN, OFFER_TAKEN };
enum offer peers_offer_state(const struct peers *peers);

/* For struct requests; `context` is the peers. */
void peers_add_counters(void *context, struct counters *counters);
