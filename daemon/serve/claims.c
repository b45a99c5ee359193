/* Remembers who holds each service name. */
#include "daemon/serve/claims.h"

#include "collector/base/clock.h"

#include <string.h>

/* The ranges that Debian and systemd use; the second is that of DynamicUser=. */
enum { SYSTEM_UID_MAX = 999, DYNAMIC_UID_MIN = 61184, DYNAMIC_UID_MAX = 65519 };

enum rank { RANK_ROOT, RANK_DAEMON, RANK_SYSTEM, RANK_OTHER };

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static enum rank rank_of(uid_t uid)
{
    if (uid == 0)
        return RANK_ROOT;
    if (uid == geteuid())
        return RANK_DAEMON;
    const bool is_dynamic = uid >= DYNAMIC_UID_MIN && uid <= DYNAMIC_UID_MAX;
    return uid <= SYSTEM_UID_MAX || is_dynamic ? RANK_SYSTEM : RANK_OTHER;
}

/* Age is by the change time, which unlike the other times cannot be set back. */
static int compare_services(const void *first, const void *second)
{
    const struct service *a = first, *b = second;
    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = COMPARE(rank_of(a->file.st_uid), rank_of(b->file.st_uid));
    if (order == 0)
        order = COMPARE(a->file.st_ctim.tv_sec, b->file.st_ctim.tv_sec);
    if (order == 0)
        order = COMPARE(a->file.st_ctim.tv_nsec, b->file.st_ctim.tv_nsec);
    return order ? order : strcmp(a->entry, b->entry);
}

/* Null when the table is full. The name then goes to the strongest of those present. */
static struct claim *find_or_add(struct claims *claims, const struct service *service,
                                 int64_t now_ns)
{
    for (size_t i = 0; i < claims->count; i++)
        if (strcmp(claims->items[i].name, service->name) == 0)
            return &claims->items[i];
    if (claims->count == CLAIMS_MAX)
        return NULL;
    struct claim *claim = &claims->items[claims->count++];
    *claim = (struct claim){.holder = service->file.st_uid, .seen_ns = now_ns};
    strcpy(claim->name, service->name);
    return claim;
}

static void forget_lapsed(struct claims *claims, int64_t now_ns)
{
    for (size_t i = claims->count; i-- > 0;)
        if (now_ns - claims->items[i].seen_ns > CLAIM_KEPT_SECONDS * SECOND_NS)
            claims->items[i] = claims->items[--claims->count];
}

void claims_settle(struct claims *claims, struct service *services, size_t count, int64_t now_ns)
{
    if (count > 0)
        qsort(services, count, sizeof *services, compare_services);
    struct claim unremembered, *claim = NULL;
    for (size_t i = 0; i < count; i++) {
        const uid_t owner = services[i].file.st_uid;
        if (i == 0 || strcmp(services[i].name, services[i - 1].name) != 0) {
            unremembered = (struct claim){.holder = owner};
            claim = find_or_add(claims, &services[i], now_ns);
            claim = claim ? claim : &unremembered;
            if (rank_of(owner) < rank_of(claim->holder))
                claim->holder = owner;
        }
        services[i].holds_name = owner == claim->holder;
        if (services[i].holds_name)
            claim->seen_ns = now_ns;
    }
    forget_lapsed(claims, now_ns);
}
