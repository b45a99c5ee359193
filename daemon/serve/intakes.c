#include "daemon/serve/intakes.h"

#include "collector/base/explain.h"
#include "daemon/serve/intake.h"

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

struct intakes {
    struct intake_context context;
    struct catalog *catalog;
    LIST_HEAD(, intake) all;
    LIST_HEAD(, account) accounts;
    int notify_fd;
    int notify_watch_id;
    struct loop_watch notify_watch;
    struct loop_timer scan_timer, tick_timer;
    int64_t scan_gap_ns;
    int64_t scan_paid_ns;
    int64_t followed_ns; /* the time of the last scan that was acted on */
};

static struct intake *find_intake(const struct intakes *intakes, const struct service *service)
{
    char name[TARGET_MAX];
    service_stored_name(service, name);
    for (struct intake *each = LIST_FIRST(&intakes->all); each; each = LIST_NEXT(each, link))
        if (each->account->user == service->file.st_uid && strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

static struct account *find_account(struct intakes *intakes, uid_t user)
{
    for (struct account *each = LIST_FIRST(&intakes->accounts); each; each = LIST_NEXT(each, link))
        if (each->user == user)
            return each;
    struct account *const account = calloc(1, sizeof *account);
    if (account) {
        account->user = user;
        LIST_INSERT_HEAD(&intakes->accounts, account, link);
    }
    return account;
}

static struct intake *add_intake(struct intakes *intakes, const struct service *service)
{
    char name[TARGET_MAX];
    service_stored_name(service, name);
    struct account *const account = find_account(intakes, service->file.st_uid);
    struct intake *const intake = account && account->intake_count < SERVICES_PER_USER_MAX
                                      ? intake_new(&intakes->context, account, name)
                                      : NULL;
    if (intake)
        LIST_INSERT_HEAD(&intakes->all, intake, link);
    return intake;
}

/* Those that are being stored count too, since the last scan may not have seen them there. */
static bool has_room(const struct intakes *intakes, const struct intake *intake)
{
    const struct buffer *const list = &intakes->catalog->stored;
    const struct stored_service *const stored = list->data;
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(list, struct stored_service); i++) {
        if (stored[i].user != intake->account->user)
            continue;
        if (strcmp(stored[i].name, intake->name) == 0)
            return true;
        count += stored[i].last_run.ending != RUN_GOING_ON;
    }
    for (const struct intake *each = LIST_FIRST(&intakes->all); each; each = LIST_NEXT(each, link))
        count += each->account == intake->account && each->writer;
    return count < STORED_PER_USER_MAX;
}

/* Returns whether it should be called again soon. */
static bool follow(struct intakes *intakes, struct service *service)
{
    struct intake *intake = find_intake(intakes, service);
    intake = intake ? intake : add_intake(intakes, service);
    if (!intake)
        return true;
    bool is_pending = false;
    struct reason why;
    if (intake->writer || has_room(intakes, intake)) {
        is_pending = intake_follow(intake, intakes->catalog->directory_fd, service);
    } else {
        explain(&why, 0, "the store has %d services of that user, which is the limit",
                STORED_PER_USER_MAX);
        intake_refuse(intake, &why);
    }
    intake->listed_ns = intakes->catalog->scanned_ns;
    service->state[0] = '\0';
    if (intake->refusal.text[0])
        (void)snprintf(service->state, sizeof service->state, "Not stored: %.120s",
                       intake->refusal.text);
    return is_pending;
}

static void scan_after(struct intakes *intakes, int64_t delay_ns)
{
    const int64_t due_ns = MAXIMUM(monotonic_ns() + delay_ns, intakes->scan_paid_ns);
    if (!intakes->scan_timer.armed || due_ns < intakes->scan_timer.due_ns)
        loop_timer_set(intakes->context.loop, &intakes->scan_timer, due_ns);
}

static void follow_all(struct intakes *intakes)
{
    struct catalog *const catalog = intakes->catalog;
    bool is_pending = false;
    for (size_t i = 0; i < catalog->count; i++)
        if (!catalog->services[i].is_past)
            is_pending |= follow(intakes, &catalog->services[i]);
    intakes->followed_ns = catalog->scanned_ns;
    if (is_pending)
        scan_after(intakes, RESCAN_NS_MAX);
}

static void on_scan(void *context)
{
    struct intakes *const intakes = context;
    const int64_t start_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct reason unused; /* the next request reports it */
    if (catalog_scan(intakes->catalog, &unused) == 0)
        follow_all(intakes);
    intakes->scan_paid_ns =
        monotonic_ns() + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns) * SCAN_TIME_DIVISOR;
    intakes->scan_gap_ns = MINIMUM(2 * intakes->scan_gap_ns, RESCAN_NS_MAX);
    if (intakes->scan_gap_ns < RESCAN_NS_MAX)
        scan_after(intakes, intakes->scan_gap_ns);
    /* Events are heard again only now, so that a flood of them costs nothing. */
    char events[16 << 10];
    if (read(intakes->notify_fd, events, sizeof events) > 0) {
        intakes->scan_gap_ns = SCAN_DELAY_NS;
        scan_after(intakes, SCAN_DELAY_NS);
    } else {
        loop_watch(intakes->context.loop, intakes->notify_fd, EPOLLIN, &intakes->notify_watch);
    }
}

static void on_change(void *context)
{
    struct intakes *const intakes = context;
    loop_unwatch(intakes->context.loop, intakes->notify_fd);
    intakes->scan_gap_ns = SCAN_DELAY_NS;
    scan_after(intakes, SCAN_DELAY_NS);
}

static void forget_departed(struct intakes *intakes)
{
    for (struct intake *next, *each = LIST_FIRST(&intakes->all); each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->writer || each->listed_ns == intakes->followed_ns)
            continue;
        LIST_REMOVE(each, link);
        intake_free(each);
    }
    for (struct account *next, *each = LIST_FIRST(&intakes->accounts); each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->intake_count > 0 ||
            MAXIMUM(each->work.paid_ns, each->connections.paid_ns) > monotonic_ns())
            continue;
        LIST_REMOVE(each, link);
        free(each);
    }
}

/* The directory may be made, or replaced, at any time. */
static void on_tick(void *context)
{
    struct intakes *const intakes = context;
    const int id = inotify_add_watch(intakes->notify_fd, intakes->catalog->path,
                                     IN_CREATE | IN_MOVED_TO | IN_ATTRIB);
    if (id != intakes->notify_watch_id)
        on_change(intakes);
    intakes->notify_watch_id = id;
    if (intakes->followed_ns != intakes->catalog->scanned_ns)
        follow_all(intakes);
    for (struct intake *each = LIST_FIRST(&intakes->all); each; each = LIST_NEXT(each, link))
        intake_tick(each);
    forget_departed(intakes);
    loop_timer_set(intakes->context.loop, &intakes->tick_timer, monotonic_ns() + SECOND_NS);
}

struct intakes *intakes_new(struct loop *loop, struct catalog *catalog)
{
    CLEANUP(close_fd) int notify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    struct intakes *const intakes = notify_fd < 0 ? NULL : malloc(sizeof *intakes);
    if (!intakes)
        return NULL;
    *intakes = (struct intakes){.context = {loop, catalog->disk, {on_change, intakes}},
                                .catalog = catalog,
                                .notify_fd = take_fd(&notify_fd),
                                .notify_watch_id = -1,
                                .notify_watch = {on_change, intakes},
                                .scan_timer = {.fire = on_scan, .context = intakes},
                                .tick_timer = {.fire = on_tick, .context = intakes}};
    loop_timer_set(loop, &intakes->tick_timer, monotonic_ns());
    return intakes;
}

void intakes_free(struct intakes *intakes)
{
    if (!intakes)
        return;
    for (struct intake *next, *each = LIST_FIRST(&intakes->all); each; each = next) {
        next = LIST_NEXT(each, link);
        intake_free(each);
    }
    for (struct account *next, *each = LIST_FIRST(&intakes->accounts); each; each = next) {
        next = LIST_NEXT(each, link);
        free(each);
    }
    loop_timer_cancel(&intakes->scan_timer);
    loop_timer_cancel(&intakes->tick_timer);
    close_fd(&intakes->notify_fd);
    free(intakes);
}

int64_t intakes_held_since_ns(const struct intakes *intakes, const struct service *service,
                              bool *is_current)
{
    const struct intake *const intake = find_intake(intakes, service);
    *is_current = intake && intake->since_unix_ns != 0 && intake->is_saved;
    if (!intake || intake->since_unix_ns == 0)
        return service->file.st_ctim.tv_sec * SECOND_NS;
    return MAXIMUM(intake->since_unix_ns, clock_ns(CLOCK_REALTIME) - intake->feed.history_ns);
}
