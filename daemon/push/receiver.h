/* The profiles that wait for one receiver: when each is sent, tried again or dropped. */
#pragma once

#include "daemon/push/transfer.h"

#include <sys/queue.h>

enum { TRANSFERS_MAX = 4 };

struct parcel;

struct slot {
    struct receiver *receiver;
    struct parcel *parcel; /* null while it is free */
    struct transfer transfer;
};

struct receiver {
    struct endpoint endpoint;
    struct reporter *reporter;
    CURLM *multi;
    TAILQ_HEAD(, parcel) queue; /* oldest first, with those that are under way */
    size_t queued_bytes;
    struct slot slots[TRANSFERS_MAX];

    unsigned failures;   /* in a row */
    int64_t next_try_ns; /* on the monotonic clock, like the rest */
    int64_t allowed_ns;  /* by its Retry-After */
    bool is_finishing;
    struct reason last_failure;

    /* What the user has been told, and when. */
    bool is_known_to_fail;
    int64_t failure_told_ns, drops_told_ns, warning_told_ns;
    uint64_t untold_drops;
    struct reason drop_cause;
};

/* For a zeroed receiver. */
int receiver_open(struct receiver *receiver, enum push_protocol protocol,
                  const struct settings *settings, CURLM *multi, struct reporter *reporter,
                  struct reason *why);
/* Copies a request's body. Those of one series are sent in order, one at a time. */
void receiver_add(struct receiver *receiver, uint64_t series, const struct buffer *body);
/* Counts a profile that will not arrive, and tells the user. */
void receiver_drop(struct receiver *receiver, const char *cause);
/* Starts what is due. Returns when to call it again, unless a transfer ends first. */
int64_t receiver_advance(struct receiver *receiver);
/* For a handle that libcurl is done with. */
void receiver_conclude(CURL *curl, CURLcode result);

/* From now on it hurries, and soon gives up. */
void receiver_begin_finishing(struct receiver *receiver);
/* Whether nothing more can be sent before the deadline. */
bool receiver_has_finished(const struct receiver *receiver, int64_t deadline_ns);
/* Drops what is left. */
void receiver_close(struct receiver *receiver);
