/* A flush round: the leader asks its members for all that they have, and notes whose is missing. */
#include "collector/embedded/agent.h"
#include "collector/embedded/peer.h"

#define REFUSAL_NOTED_NS (60 * SECOND_NS)

void peers_flush(struct peers *peers, const struct flush *flush)
{
    peers_accept(peers);
    FOR_EACH_PEER (peer, peers) {
        if (!peer->authenticated || peer->overdue)
            continue;
        peer->asked_round = flush->round;
        peer->notes = 0;
        peers->message.type = MESSAGE_FLUSH;
        peers->message.flush = *flush;
        peer_send(peers, peer, &peers->message);
    }
}

bool peers_have_flushed(const struct peers *peers)
{
    FOR_EACH_PEER (peer, peers)
        if (peer->authenticated && !peer->overdue && peer->flushed_round != peer->asked_round)
            return false;
    return true;
}

static void note_all(struct peers *peers, const struct flush *flush, pid_t pid, const char *format,
                     int number)
{
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        if (flush->kinds & 1U << kind)
            sink_note_about(&peers->agent->gatherer.sink, pid, kind, format, number);
}

void peers_end_flush(struct peers *peers, const struct flush *flush)
{
    FOR_EACH_PEER (peer, peers) {
        peer->overdue = peer->authenticated && peer->flushed_round != peer->asked_round;
        if (peer->overdue)
            note_all(peers, flush, peer->intake.sender.pid,
                     "process %d did not answer, and may be stopped; its samples are missing",
                     peer->intake.sender.pid);
    }
    if (peers->refused_ns > 0 && monotonic_ns() - peers->refused_ns < REFUSAL_NOTED_NS)
        note_all(peers, flush, 0,
                 "some processes are missing: a family is limited to %d, and by the leader's "
                 "limit on descriptors",
                 MEMBERS_MAX);
}
