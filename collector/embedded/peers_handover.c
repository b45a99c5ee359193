/* A leader that is leaving chooses a successor, and offers it the port and the family's socket. */
#include "collector/embedded/agent.h"
#include "collector/embedded/peer.h"

/* One of our own user's before any other; then the one that connected first. */
static bool is_better_successor(const struct peer *peer, const struct peer *other)
{
    const bool same_user = peer->intake.sender.uid == geteuid();
    if (!other || same_user != (other->intake.sender.uid == geteuid()))
        return !other || same_user;
    return peer->connected_ns < other->connected_ns;
}

bool peers_offer_lead(struct peers *peers, int port)
{
    /* A successor that is late must be unable to accept, or there would be two leaders. */
    if (peers->successor) {
        shutdown(peers->successor->fd, SHUT_RD);
        peers_read(peers, (uint32_t)(peers->successor - peers->table));
        if (peers->lead_taken)
            return true;
    }
    peers->successor = NULL;
    FOR_EACH_PEER (peer, peers)
        if (peer->authenticated && !peer->leaving && !peer->overdue && !peer->offered &&
            is_better_successor(peer, peers->successor))
            peers->successor = peer;
    if (!peers->successor)
        return false;
    peers->successor->offered = true;
    peers->message.type = MESSAGE_TAKE_OVER;
    peers->message.address = peers->agent->settings.listen;
    const int fds[] = {port, peers->listener};
    if (wire_send(peers->successor->fd, &peers->message, wire_size(MESSAGE_TAKE_OVER), fds, 2) < 0)
        peers->successor = NULL;
    return true;
}

enum offer peers_offer_state(const struct peers *peers)
{
    if (peers->lead_taken)
        return OFFER_TAKEN;
    return peers->successor ? OFFER_OPEN : OFFER_NONE;
}
