#include "daemon/push/receiver.h"

#include "collector/base/explain.h"
#include "collector/base/lock.h"

#include <inttypes.h>
#include <string.h>

enum { QUEUE_MIB_MAX = 32, FAULTS_MAX = 10, LAST_TRIES_MAX = 3 };

#define FIRST_PAUSE_NS (500 * MILLISECOND_NS)
#define PAUSE_NS_MAX (15 * SECOND_NS)
#define LAST_PAUSE_NS (200 * MILLISECOND_NS)
/* Pyroscope refuses what is older, and OTLP leaves the limit to the sender. */
#define AGE_NS_MAX (3600 * SECOND_NS)
#define RETELL_AFTER_NS (600 * SECOND_NS)

struct parcel {
    TAILQ_ENTRY(parcel) link;
    uint64_t series;
    int64_t made_ns;
    unsigned faults;
    bool is_under_way;
    size_t size;
    char body[];
};

static uint64_t *figure(const struct receiver *receiver, enum push_figure which)
{
    return &receiver->reporter->report.figures[which][receiver->endpoint.protocol];
}

int receiver_open(struct receiver *receiver, enum push_protocol protocol,
                  const struct settings *settings, CURLM *multi, struct reporter *reporter,
                  struct reason *why)
{
    receiver->reporter = reporter;
    receiver->multi = multi;
    TAILQ_INIT(&receiver->queue);
    return endpoint_open(&receiver->endpoint, protocol, settings, reporter, why);
}

/* Whether a kind of line may be said now, which then counts as said. */
static bool take_turn(int64_t *told_ns)
{
    const int64_t now_ns = monotonic_ns();
    if (*told_ns != 0 && now_ns - *told_ns < RETELL_AFTER_NS)
        return false;
    *told_ns = now_ns;
    return true;
}

static void tell_of_drops(struct receiver *receiver)
{
    const uint64_t count = receiver->untold_drops;
    if (count > 0)
        report_say(receiver->reporter, "dropped %" PRIu64 " profile%s for %s: %s", count,
                   count == 1 ? "" : "s", receiver->endpoint.name, receiver->drop_cause.text);
    receiver->untold_drops = 0;
}

void receiver_drop(struct receiver *receiver, const char *cause)
{
    ++*figure(receiver, PUSH_DROPPED);
    receiver->untold_drops++;
    explain(&receiver->drop_cause, 0, "%s", cause);
}

static void remove_parcel(struct receiver *receiver, struct parcel *parcel)
{
    TAILQ_REMOVE(&receiver->queue, parcel, link);
    receiver->queued_bytes -= sizeof *parcel + parcel->size;
    *figure(receiver, PUSH_QUEUED_BYTES) = receiver->queued_bytes;
    free(parcel);
}

static void drop_oldest(struct receiver *receiver)
{
    const int64_t now_ns = monotonic_ns();
    for (struct parcel *next, *parcel = TAILQ_FIRST(&receiver->queue); parcel; parcel = next) {
        const bool is_full = receiver->queued_bytes > QUEUE_MIB_MAX * MIB;
        next = TAILQ_NEXT(parcel, link);
        if (!is_full && now_ns - parcel->made_ns < AGE_NS_MAX)
            break;
        if (parcel->is_under_way)
            continue;
        receiver_drop(receiver, is_full ? "the queue is full" : "it could not be sent for an hour");
        remove_parcel(receiver, parcel);
    }
}

void receiver_add(struct receiver *receiver, uint64_t series, const struct buffer *body)
{
    struct parcel *const parcel = malloc(sizeof *parcel + body->size);
    if (!parcel) {
        receiver_drop(receiver, "there is too little memory");
        return;
    }
    *parcel = (struct parcel){.series = series, .made_ns = monotonic_ns(), .size = body->size};
    memcpy(parcel->body, body->data, body->size);
    TAILQ_INSERT_TAIL(&receiver->queue, parcel, link);
    receiver->queued_bytes += sizeof *parcel + parcel->size;
    *figure(receiver, PUSH_QUEUED_BYTES) = receiver->queued_bytes;
    drop_oldest(receiver);
}

/* The pause doubles, and is cut by up to half at random, so that many senders spread out. Transfers
 * that fail together count as one failure. */
static void back_off(struct receiver *receiver, const struct outcome *outcome)
{
    const int64_t now_ns = monotonic_ns();
    receiver->allowed_ns = MAXIMUM(receiver->allowed_ns, now_ns + outcome->retry_after_ns);
    receiver->last_failure = outcome->cause;
    if (now_ns >= receiver->next_try_ns) {
        const int64_t longest_ns =
            MINIMUM(FIRST_PAUSE_NS << MINIMUM(receiver->failures, 16), PAUSE_NS_MAX);
        const int64_t cut_ns = (int64_t)(hash_word((uint64_t)now_ns) % (uint64_t)(longest_ns / 2));
        receiver->next_try_ns =
            now_ns + (receiver->is_finishing ? LAST_PAUSE_NS : longest_ns - cut_ns);
        receiver->failures++;
    }
    if (receiver->is_finishing || receiver->is_known_to_fail ||
        !take_turn(&receiver->failure_told_ns))
        return;
    receiver->is_known_to_fail = true;
    report_say(receiver->reporter, "cannot push to %s for now, and will try again: %s",
               receiver->endpoint.name, outcome->cause.text);
}

static void note_success(struct receiver *receiver, const struct outcome *outcome)
{
    ++*figure(receiver, PUSH_SENT);
    if (receiver->is_known_to_fail) {
        tell_of_drops(receiver);
        report_say(receiver->reporter, "pushing to %s again", receiver->endpoint.name);
    }
    receiver->is_known_to_fail = false;
    if (outcome->cause.text[0] && take_turn(&receiver->warning_told_ns))
        report_say(receiver->reporter, "%s took a profile, but %s", receiver->endpoint.name,
                   outcome->cause.text);
}

static void settle(struct receiver *receiver, struct parcel *parcel, const struct outcome *outcome)
{
    const bool has_failed =
        outcome->verdict == VERDICT_UNAVAILABLE || outcome->verdict == VERDICT_FAULT;
    parcel->is_under_way = false;
    parcel->faults += outcome->verdict == VERDICT_FAULT;
    if (has_failed)
        back_off(receiver, outcome);
    else
        receiver->failures = 0;
    if (has_failed && parcel->faults < FAULTS_MAX) {
        ++*figure(receiver, PUSH_RETRIES);
        return;
    }
    if (outcome->verdict == VERDICT_ACCEPTED)
        note_success(receiver, outcome);
    else
        receiver_drop(receiver, outcome->cause.text);
    remove_parcel(receiver, parcel);
}

static void end_transfer(struct slot *slot, CURLcode result)
{
    const struct outcome outcome = transfer_end(&slot->transfer, result);
    settle(slot->receiver, slot->parcel, &outcome);
    slot->parcel = NULL;
}

void receiver_conclude(CURL *curl, CURLcode result)
{
    char *slot;
    curl_easy_getinfo(curl, CURLINFO_PRIVATE, &slot);
    end_transfer((struct slot *)slot, result);
}

static size_t count_under_way(const struct receiver *receiver)
{
    size_t count = 0;
    for (size_t i = 0; i < TRANSFERS_MAX; i++)
        count += receiver->slots[i].parcel != NULL;
    return count;
}

/* At the end, nothing waits for an earlier one that may hang. */
static struct parcel *next_parcel(const struct receiver *receiver)
{
    for (struct parcel *each = TAILQ_FIRST(&receiver->queue); each; each = TAILQ_NEXT(each, link)) {
        bool must_wait = each->is_under_way;
        for (const struct slot *slot = receiver->slots; slot < receiver->slots + TRANSFERS_MAX;
             slot++)
            must_wait |=
                !receiver->is_finishing && slot->parcel && slot->parcel->series == each->series;
        if (!must_wait)
            return each;
    }
    return NULL;
}

static void start_transfer(struct receiver *receiver, struct parcel *parcel)
{
    struct slot *slot = receiver->slots;
    while (slot->parcel)
        slot++;
    endpoint_refresh(&receiver->endpoint);
    if (transfer_start(&slot->transfer, receiver->multi, &receiver->endpoint, parcel->body,
                       parcel->size, slot) < 0) {
        settle(receiver, parcel,
               &(struct outcome){VERDICT_UNAVAILABLE, .cause = {"there is too little memory"}});
        return;
    }
    slot->receiver = receiver;
    slot->parcel = parcel;
    parcel->is_under_way = true;
}

/* A receiver that is failing gets one request at a time. */
int64_t receiver_advance(struct receiver *receiver)
{
    drop_oldest(receiver);
    if (receiver->untold_drops > 0 && take_turn(&receiver->drops_told_ns))
        tell_of_drops(receiver);
    for (;;) {
        const int64_t due_ns = MAXIMUM(receiver->next_try_ns, receiver->allowed_ns);
        const size_t most = receiver->failures > 0 && !receiver->is_finishing ? 1 : TRANSFERS_MAX;
        struct parcel *const parcel =
            count_under_way(receiver) < most ? next_parcel(receiver) : NULL;
        if (!parcel || monotonic_ns() < due_ns)
            return parcel ? due_ns : NO_DEADLINE;
        start_transfer(receiver, parcel);
    }
}

void receiver_begin_finishing(struct receiver *receiver)
{
    receiver->is_finishing = true;
    receiver->failures = 0;
    receiver->next_try_ns = 0;
}

bool receiver_has_finished(const struct receiver *receiver, int64_t deadline_ns)
{
    return count_under_way(receiver) == 0 &&
           (TAILQ_EMPTY(&receiver->queue) || receiver->failures >= LAST_TRIES_MAX ||
            receiver->allowed_ns >= deadline_ns);
}

void receiver_close(struct receiver *receiver)
{
    for (struct slot *slot = receiver->slots; slot < receiver->slots + TRANSFERS_MAX; slot++)
        if (slot->parcel)
            end_transfer(slot, CURLE_OPERATION_TIMEDOUT);
    tell_of_drops(receiver);
    struct reason cause;
    explain(&cause, 0, "pprofd is ending, and the last try failed: %.400s",
            receiver->last_failure.text[0] ? receiver->last_failure.text : "time ran out");
    for (struct parcel *next, *parcel = TAILQ_FIRST(&receiver->queue); parcel; parcel = next) {
        next = TAILQ_NEXT(parcel, link);
        receiver_drop(receiver, cause.text);
        remove_parcel(receiver, parcel);
    }
    tell_of_drops(receiver);
}
