/* What the leader does with the messages of a member that it has authenticated. */
#include "collector/embedded/agent.h"
#include "collector/embedded/peer.h"

enum { NOTES_PER_FLUSH = 4 };

#define TOTAL_MAX (UINT64_C(1) << 62) /* where a sum of counters stops, so that it never wraps */
#define RESIDENT_BYTES_MAX (UINT64_C(1) << 48)
#define NOTES_PERIOD_NS (10 * SECOND_NS)

void peer_set_resident(struct peers *peers, struct peer *peer, uint64_t bytes)
{
    peers->resident_bytes -= peer->resident_bytes;
    peer->resident_bytes = (int64_t)MINIMUM(bytes, RESIDENT_BYTES_MAX);
    peers->resident_bytes += peer->resident_bytes;
}

/* These are counted from the samples that are believed. */
static bool counts_cpu_time(enum counter counter)
{
    return counter == COUNTER_SAMPLED_NS || counter == COUNTER_UNSAMPLED_NS ||
           counter == COUNTER_LOST_NS;
}

static void take_report(struct peers *peers, struct peer *peer, const struct message *message)
{
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        const uint64_t value = message->report.counters.values[i];
        if (counter_descriptions[i].leader_only || counts_cpu_time(i))
            continue;
        if (counter_descriptions[i].gauge)
            peer->gauges.values[i] = MINIMUM(value, (uint64_t)UINT32_MAX);
        else
            peers->totals.values[i] += MINIMUM(value, TOTAL_MAX - peers->totals.values[i]);
    }
    peer_set_resident(peers, peer, message->report.resident_bytes);
    ledger_take_report(&peers->ledger, peer->intake.account, message->report.covered_ns,
                       message->report.counters.values[COUNTER_PROFILER_NS]);
    peer->leaving = message->report.leaving;
    if (peer->leaving)
        ledger_read_clock(&peers->ledger, peer->intake.account);
    peer->flushed_round = message->report.round;
    if (peer->overdue && peer->flushed_round == peer->asked_round) {
        peer->overdue = false;
        peer_send_demand(peers, peer);
    }
}

bool peer_take_message(struct peers *peers, struct peer *peer, const struct message *message,
                       size_t size, int *fd)
{
    switch (message->type) {
    case MESSAGE_MODULE:
        return intake_module(&peer->intake, message, fd);
    case MESSAGE_UNMAPPED:
        intake_unmapped(&peer->intake, message->unmapped);
        return true;
    case MESSAGE_SAMPLES:
        return intake_samples(&peer->intake, message, size);
    case MESSAGE_NOTE:
        if (monotonic_ns() >= peer->notes_until_ns) {
            peer->notes_until_ns = monotonic_ns() + NOTES_PERIOD_NS;
            peer->notes = 0;
        }
        if (peer->notes++ < NOTES_PER_FLUSH * PROFILE_KIND_COUNT)
            requests_note_from(&peers->agent->requests, peer->intake.sender.pid,
                               (enum profile_kind)message->note.kind, message->note.text.text);
        return true;
    case MESSAGE_KERNEL_SHARE:
        requests_add_kernel_share(&peers->agent->requests, peer->intake.sender.pid,
                                  &message->kernel_share);
        return true;
    case MESSAGE_REPORT:
        take_report(peers, peer, message);
        return true;
    case MESSAGE_TAKEN_OVER:
        peers->lead_taken |= peer == peers->successor;
        return peer->offered;
    default:
        return false;
    }
}

void peers_add_counters(void *context, struct counters *counters)
{
    struct peers *const peers = context;
    for (size_t i = 0; i < COUNTER_COUNT; i++) {
        counters->values[i] += peers->totals.values[i];
        FOR_EACH_PEER (peer, peers)
            counters->values[i] += peer->gauges.values[i];
    }
}
