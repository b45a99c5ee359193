#include "daemon/attach/roster.h"

#include "collector/base/clock.h"

#include <stdio.h>
#include <string.h>

static size_t place_of(const struct roster *roster, pid_t tid)
{
    size_t low = 0, high = roster_count(roster);
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (roster_at(roster, middle)->tid < tid)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct follower *roster_find(const struct roster *roster, pid_t tid)
{
    const size_t place = place_of(roster, tid);
    return place < roster_count(roster) && roster_at(roster, place)->tid == tid
               ? roster_at(roster, place)
               : NULL;
}

struct follower *roster_enter(struct roster *roster, pid_t tid)
{
    struct follower *follower = roster_find(roster, tid);
    if (follower)
        return follower;
    const size_t place = place_of(roster, tid), later = roster_count(roster) - place;
    follower = calloc(1, sizeof *follower + (size_t)roster->cpu_count * sizeof(uint64_t));
    if (!follower || !buffer_extend(&roster->followers, sizeof(void *))) {
        free(follower);
        return NULL;
    }
    struct follower **const slot = (struct follower **)roster->followers.data + place;
    memmove(slot + 1, slot, later * sizeof(void *));
    *slot = follower;
    follower->tid = follower->account.tid = tid;
    follower->started_ns = roster->listed_ns;
    target_read_name(roster->target, tid, follower->name);
    return follower;
}

void roster_retire(struct roster *roster, struct follower *follower, int64_t time_ns)
{
    struct account *const account = &follower->account;
    if (account->open) {
        account->cpu_ns += account->asleep ? 0 : MAXIMUM(time_ns - account->looked_ns, 0);
        account_advance(account, time_ns);
        account_settle(account, &roster->target->collection);
    }
    account_close(account);
    account_set_running(account, NULL, 0);
    memset(follower->event_ids, 0, (size_t)roster->cpu_count * sizeof(uint64_t));
    follower->started_ns = MAXIMUM(follower->started_ns, time_ns);
    follower->ended = true;
}

static int compare_ids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

void roster_list(struct roster *roster)
{
    struct collection *const collection = &roster->target->collection;
    CLEANUP(buffer_free) struct buffer ids = {0};
    char path[32];
    (void)snprintf(path, sizeof path, "%d/task", collection->pid);
    if (target_has_ended(roster->target) ||
        proc_list_ids(collection->unwinder.space.proc, path, &ids) < 0 || ids.size == 0)
        return;
    const size_t count = BUFFER_COUNT(&ids, pid_t);
    qsort(ids.data, count, sizeof(pid_t), compare_ids);
    for (size_t i = roster_count(roster); i-- > 0;) {
        struct follower *const follower = roster_at(roster, i);
        const bool had_ended = follower->ended;
        follower->ended = false;
        if (bsearch(&follower->tid, ids.data, count, sizeof(pid_t), compare_ids))
            continue;
        roster_retire(roster, follower, follower->account.looked_ns);
        if (had_ended) {
            buffer_remove(&roster->followers, i * sizeof(void *), sizeof(void *));
            free(follower);
        }
    }
    for (size_t i = 0; i < count; i++)
        roster_enter(roster, ((const pid_t *)ids.data)[i]);
    roster->listed_ns = monotonic_ns();
    collection->counters.values[GAUGE_THREADS] = count;
}
