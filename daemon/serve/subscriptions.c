#include "daemon/serve/subscriptions.h"

#include "collector/base/explain.h"
#include "collector/base/lock.h"
#include "daemon/serve/subscription.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>

/* Anyone can keep the directory changing, so scans get only a share of the time. */
enum { SCAN_TIME_DIVISOR = 10, STORED_PER_USER_MAX = SERVICES_PER_USER_MAX };
#define SCAN_DELAY_NS (10 * MILLISECOND_NS)
/* A socket appears before it listens, and a connection closes before the next process leads. So
 * after a change, scans are repeated at doubling intervals up to this one. */
#define RESCAN_NS_MAX (2 * SECOND_NS)

struct subscriptions {
    struct subscription_context context;
    struct catalog *catalog;
    LIST_HEAD(, subscription) all;
    LIST_HEAD(, account) accounts;
    int notify_fd;
    int notify_watch_id;
    struct loop_watch notify_watch;
    struct loop_timer scan_timer, tick_timer;
    int64_t scan_gap_ns;
    int64_t scan_paid_ns;
    int64_t followed_ns; /* the time of the last scan that was acted on */
};

static struct subscription *find_subscription(const struct subscriptions *subscriptions,
                                              const struct service *service)
{
    char name[TARGET_MAX];
    service_stored_name(service, name);
    for (struct subscription *each = LIST_FIRST(&subscriptions->all); each;
         each = LIST_NEXT(each, link))
        if (each->account->user == service->file.st_uid && strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

static struct account *find_account(struct subscriptions *subscriptions, uid_t user)
{
    for (struct account *each = LIST_FIRST(&subscriptions->accounts); each;
         each = LIST_NEXT(each, link))
        if (each->user == user)
            return each;
    struct account *const account = calloc(1, sizeof *account);
    if (account) {
        account->user = user;
        LIST_INSERT_HEAD(&subscriptions->accounts, account, link);
    }
    return account;
}

static struct subscription *add_subscription(struct subscriptions *subscriptions,
                                             const struct service *service)
{
    char name[TARGET_MAX];
    service_stored_name(service, name);
    struct account *const account = find_account(subscriptions, service->file.st_uid);
    struct subscription *const subscription =
        account && account->subscription_count < SERVICES_PER_USER_MAX
            ? subscription_new(&subscriptions->context, account, name)
            : NULL;
    if (subscription)
        LIST_INSERT_HEAD(&subscriptions->all, subscription, link);
    return subscription;
}

/* Those that are being stored count too, since the last scan may not have seen them there. */
static bool has_room(const struct subscriptions *subscriptions,
                     const struct subscription *subscription)
{
    const struct buffer *const list = &subscriptions->catalog->stored;
    const struct stored_service *const stored = list->data;
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(list, struct stored_service); i++) {
        if (stored[i].user != subscription->account->user)
            continue;
        if (strcmp(stored[i].name, subscription->name) == 0)
            return true;
        count += stored[i].last_run.ending != RUN_GOING_ON;
    }
    for (const struct subscription *each = LIST_FIRST(&subscriptions->all); each;
         each = LIST_NEXT(each, link))
        count += each->account == subscription->account && each->has_run;
    return count < STORED_PER_USER_MAX;
}

/* Returns when it should be called again, or NO_DEADLINE. */
static int64_t follow(struct subscriptions *subscriptions, struct service *service)
{
    struct subscription *subscription = find_subscription(subscriptions, service);
    subscription = subscription ? subscription : add_subscription(subscriptions, service);
    if (!subscription)
        return monotonic_ns() + FOLLOW_AGAIN_NS;
    int64_t due_ns = NO_DEADLINE;
    struct reason why;
    if (subscription->has_run || has_room(subscriptions, subscription)) {
        due_ns = subscription_follow(subscription, subscriptions->catalog->directory_fd, service);
    } else {
        explain(&why, 0, "the store has %d services of that user, which is the limit",
                STORED_PER_USER_MAX);
        subscription_refuse(subscription, &why);
    }
    subscription->listed_ns = subscriptions->catalog->scanned_ns;
    service->state[0] = '\0';
    if (subscription->refusal.text[0])
        (void)snprintf(service->state, sizeof service->state, "Not %s: %.120s",
                       subscription_purpose(subscription), subscription->refusal.text);
    return due_ns;
}

static void scan_after(struct subscriptions *subscriptions, int64_t delay_ns)
{
    const int64_t due_ns = MAXIMUM(monotonic_ns() + delay_ns, subscriptions->scan_paid_ns);
    if (!subscriptions->scan_timer.armed || due_ns < subscriptions->scan_timer.due_ns)
        loop_timer_set(subscriptions->context.loop, &subscriptions->scan_timer, due_ns);
}

static void follow_all(struct subscriptions *subscriptions)
{
    struct catalog *const catalog = subscriptions->catalog;
    int64_t due_ns = NO_DEADLINE;
    for (size_t i = 0; i < catalog->count; i++) {
        if (catalog->services[i].is_past)
            continue;
        const int64_t own_due_ns = follow(subscriptions, &catalog->services[i]);
        due_ns = MINIMUM(due_ns, own_due_ns);
    }
    subscriptions->followed_ns = catalog->scanned_ns;
    if (due_ns != NO_DEADLINE)
        scan_after(subscriptions, due_ns - monotonic_ns());
}

static void on_scan(void *context)
{
    struct subscriptions *const subscriptions = context;
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct reason unused; /* the next request reports it */
    if (catalog_scan(subscriptions->catalog, &unused) == 0)
        follow_all(subscriptions);
    subscriptions->scan_paid_ns =
        monotonic_ns() + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns) * SCAN_TIME_DIVISOR;
    subscriptions->scan_gap_ns = MINIMUM(2 * subscriptions->scan_gap_ns, RESCAN_NS_MAX);
    if (subscriptions->scan_gap_ns < RESCAN_NS_MAX)
        scan_after(subscriptions, subscriptions->scan_gap_ns);
    /* Events are heard again only now, so that a flood of them costs nothing. */
    char events[16 << 10];
    if (read(subscriptions->notify_fd, events, sizeof events) > 0) {
        subscriptions->scan_gap_ns = SCAN_DELAY_NS;
        scan_after(subscriptions, SCAN_DELAY_NS);
    } else {
        loop_watch(subscriptions->context.loop, subscriptions->notify_fd, EPOLLIN,
                   &subscriptions->notify_watch);
    }
}

static void on_change(void *context)
{
    struct subscriptions *const subscriptions = context;
    loop_unwatch(subscriptions->context.loop, subscriptions->notify_fd);
    subscriptions->scan_gap_ns = SCAN_DELAY_NS;
    scan_after(subscriptions, SCAN_DELAY_NS);
}

static void forget_departed(struct subscriptions *subscriptions)
{
    for (struct subscription *next, *each = LIST_FIRST(&subscriptions->all); each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->has_run || each->listed_ns == subscriptions->followed_ns)
            continue;
        LIST_REMOVE(each, link);
        subscription_free(each);
    }
    for (struct account *next, *each = LIST_FIRST(&subscriptions->accounts); each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->subscription_count > 0 ||
            MAXIMUM(each->work.paid_ns, each->connections.paid_ns) > monotonic_ns())
            continue;
        LIST_REMOVE(each, link);
        free(each);
    }
}

/* The directory may be made, or replaced, at any time. */
static void on_tick(void *context)
{
    struct subscriptions *const subscriptions = context;
    const int id = inotify_add_watch(subscriptions->notify_fd, subscriptions->catalog->path,
                                     IN_CREATE | IN_MOVED_TO | IN_ATTRIB);
    if (id != subscriptions->notify_watch_id)
        on_change(subscriptions);
    subscriptions->notify_watch_id = id;
    if (subscriptions->followed_ns != subscriptions->catalog->scanned_ns)
        follow_all(subscriptions);
    for (struct subscription *each = LIST_FIRST(&subscriptions->all); each;
         each = LIST_NEXT(each, link))
        subscription_tick(each);
    forget_departed(subscriptions);
    loop_timer_set(subscriptions->context.loop, &subscriptions->tick_timer,
                   monotonic_ns() + SECOND_NS);
}

struct subscriptions *subscriptions_new(struct loop *loop, struct catalog *catalog,
                                        struct push_client *push)
{
    CLEANUP(close_fd) int notify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    struct subscriptions *const subscriptions =
        notify_fd < 0 ? NULL : malloc(sizeof *subscriptions);
    if (!subscriptions)
        return NULL;
    *subscriptions = (struct subscriptions){
        .context =
            {loop, catalog->disk, push, clock_ns(CLOCK_REALTIME), {on_change, subscriptions}},
        .catalog = catalog,
        .notify_fd = take_fd(&notify_fd),
        .notify_watch_id = -1,
        .notify_watch = {on_change, subscriptions},
        .scan_timer = {.fire = on_scan, .context = subscriptions},
        .tick_timer = {.fire = on_tick, .context = subscriptions}};
    loop_timer_set(loop, &subscriptions->tick_timer, monotonic_ns());
    return subscriptions;
}

void subscriptions_free(struct subscriptions *subscriptions)
{
    if (!subscriptions)
        return;
    for (struct subscription *next, *each = LIST_FIRST(&subscriptions->all); each; each = next) {
        next = LIST_NEXT(each, link);
        subscription_free(each);
    }
    for (struct account *next, *each = LIST_FIRST(&subscriptions->accounts); each; each = next) {
        next = LIST_NEXT(each, link);
        free(each);
    }
    loop_timer_cancel(&subscriptions->scan_timer);
    loop_timer_cancel(&subscriptions->tick_timer);
    close_fd(&subscriptions->notify_fd);
    free(subscriptions);
}

int64_t subscriptions_held_since_ns(const struct subscriptions *subscriptions,
                                    const struct service *service, bool *is_current)
{
    const struct subscription *const subscription = find_subscription(subscriptions, service);
    *is_current = subscription && subscription->since_unix_ns != 0 && subscription->is_saved;
    if (!subscription || subscription->since_unix_ns == 0)
        return service->file.st_ctim.tv_sec * SECOND_NS;
    return MAXIMUM(subscription->since_unix_ns,
                   clock_ns(CLOCK_REALTIME) - subscription->feed.history_ns);
}
