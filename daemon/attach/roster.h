/* The target's threads, as perf's records and /proc tell of them. */
#pragma once

#include "collector/sample/account.h"
#include "daemon/attach/target.h"

struct follower {
    pid_t tid;
    char name[THREAD_NAME_MAX];
    bool ended;              /* it stays until the next listing, for the sake of late samples */
    bool considered;         /* for events of its own */
    int64_t started_ns;      /* no wall time before this is owed to it */
    struct task_times times; /* at the last look */
    int64_t system_ns;       /* when its account was last settled */
    struct account account;  /* whose `running` is its latest CPU sample, even while closed */
    uint64_t event_ids[];    /* by CPU: the one event whose samples count, or 0 */
};

struct roster {
    struct target *target;
    int cpu_count;
    struct buffer followers; /* struct follower *, in order of id */
    int64_t listed_ns;
};

static inline size_t roster_count(const struct roster *roster)
{
    return roster->followers.size / sizeof(void *);
}

static inline struct follower *roster_at(const struct roster *roster, size_t index)
{
    return ((struct follower **)roster->followers.data)[index];
}

struct follower *roster_find(const struct roster *roster, pid_t tid);
/* Finds or adds a thread. Null when there is no memory. */
struct follower *roster_enter(struct roster *roster, pid_t tid);
/* The thread has ended, or become another program: closes its account, and forgets its stacks. */
void roster_retire(struct roster *roster, struct follower *follower, int64_t time_ns);
/* Catches up with /proc. */
void roster_list(struct roster *roster);
