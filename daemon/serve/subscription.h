/* Stores or pushes the history of one service: a user and a name, through one run after another. */
#pragma once

#include "daemon/disk/disk.h"
#include "daemon/disk/ending.h"
#include "daemon/push/client.h"
#include "daemon/serve/feed.h"
#include "daemon/serve/idle.h"
#include "daemon/serve/service.h"
#include "daemon/serve/share.h"
#include "web/loop.h"

/* How long a service waits that cannot be followed yet, through no fault of its connection. */
#define FOLLOW_AGAIN_NS (2 * SECOND_NS)

/* What a user's services have in common. It outlives them, so that a restart pays no debt. */
struct account {
    uid_t user;
    struct share work;
    struct share connections;
    size_t held_bytes;
    unsigned subscription_count;
    LIST_ENTRY(account) link;
};

/* What all subscriptions have in common. */
struct subscription_context {
    struct loop *loop;
    struct disk *disk;            /* or null */
    struct push_client *push;     /* which may be off */
    int64_t started_unix_ns;      /* with no store, nothing earlier is asked for */
    struct loop_watch on_hang_up; /* called when a connection has ended */
};

struct subscription {
    const struct subscription_context *context;
    struct account *account;
    char name[STORED_NAME_MAX];
    struct share work;
    size_t held_bytes;
    int64_t listed_ns; /* the last scan that found it running */
    LIST_ENTRY(subscription) link;

    /* The connection. */
    struct feed feed;
    struct loop_watch feed_watch;
    struct stat socket;
    bool is_paused;
    int64_t connected_ns;
    int64_t checked_ns;    /* when it was last known to be open */
    int64_t retry_ns;      /* when that socket may be tried again */
    int64_t retry_gap_ns;  /* the last wait for that, or 0 */
    int64_t since_unix_ns; /* of its first chunk, or 0 */
    struct reason refusal; /* why the service is not stored, or empty */
    struct idle idle;

    /* The run, which may go on over several connections. */
    bool has_run;
    struct disk_writer *writer; /* null without a store */
    char pushed_name[TARGET_MAX];
    int64_t ended_until_unix_ns; /* of its news, if it has been ended */
    int64_t identity;
    bool is_saved;
    pid_t pid; /* that `process` watches, or 0 */
    struct ending_watch process;
    struct loop_watch process_watch;
    enum run_ending ending;
    int code;
};

struct subscription *subscription_new(const struct subscription_context *context,
                                      struct account *account, const char *name);
void subscription_free(struct subscription *subscription);
/* Connects to the service, unless it is connected or must wait. Returns when it should be
 * called again, on the monotonic clock, or NO_DEADLINE. */
int64_t subscription_follow(struct subscription *subscription, int directory_fd,
                            const struct service *service);
/* Once a second. */
void subscription_tick(struct subscription *subscription);
/* "stored", or without a store "pushed". */
static inline const char *subscription_purpose(const struct subscription *subscription)
{
    return subscription->context->disk ? "stored" : "pushed";
}
/* Says why the service is not that, once. */
void subscription_refuse(struct subscription *subscription, const struct reason *why);
