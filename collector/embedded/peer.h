/* One member's connection, as peers.c and peers_*.c share it. */
#pragma once

#include "collector/embedded/intake.h"
#include "collector/embedded/peers.h"

struct peer {
    bool connected;
    bool authenticated;
    bool leaving;
    bool offered;
    bool overdue; /* it missed a flush, and is not waited for until it answers */
    int fd;
    int refused_file; /* or -1 */
    uid_t connected_uid;
    int64_t connected_ns;
    struct intake intake;
    uint32_t notes; /* since the last flush, or for NOTES_PERIOD_NS if that is less */
    int64_t notes_until_ns;
    uint32_t asked_round;
    uint32_t flushed_round;
    struct counters gauges;
    int64_t resident_bytes;
};

#define FOR_EACH_PEER(each, peers)                                                                 \
    for (struct peer *each = (peers)->table; each && each < (peers)->table + (peers)->limit; each++)

/* Both drop a peer whose socket is full. */
void peer_send(struct peers *peers, struct peer *peer, const struct message *message);
void peer_send_demand(struct peers *peers, struct peer *peer);

/* For an authenticated peer. False if the message breaks the protocol. It may take `*fd`. */
bool peer_take_message(struct peers *peers, struct peer *peer, const struct message *message,
                       size_t size, int *fd);
/* Keeps the family's sum in step. */
void peer_set_resident(struct peers *peers, struct peer *peer, uint64_t bytes);
