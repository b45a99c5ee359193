#include "collector/gather/remote/children.h"

#include "collector/gather/remote/remotes.h"

enum {
    EXPECTING_INTERVAL_NS = 4 * MILLISECOND_NS,
    EXPECT_FOR_NS = 20 * MILLISECOND_NS,
    SEARCH_TIME_DIVISOR = 20,
    BUSY_CHILDREN_NS = 30 * MILLISECOND_NS, /* in one routine */
};

static bool is_followed(void *context, pid_t pid)
{
    return remotes_find(context, pid) != NULL;
}

static void add_descendant(void *context, pid_t pid)
{
    struct remotes *const remotes = context;
    if (remotes->follows_children)
        remotes_add(remotes, pid, NULL, remotes->children.search_ns == 0 && !remotes->takes_joins);
}

void children_open(struct remotes *remotes)
{
    remotes->descendants = (struct descendants){.proc = remotes->gatherer->proc,
                                                .context = remotes,
                                                .is_known = is_followed,
                                                .found = add_descendant};
}

/* Only the first search reads about every process on the machine, so its cost foretells nothing. */
static void search(struct remotes *remotes)
{
    const bool is_first = remotes->children.searched_ns == 0;
    const int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    remotes->children.searched_ns = monotonic_ns();
    remotes->reaped_may_differ |= descendants_search(&remotes->descendants);
    const int64_t cost_ns = is_first ? 0 : clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    remotes->children.search_ns =
        monotonic_ns() + MAXIMUM(cost_ns * SEARCH_TIME_DIVISOR, EXPECTING_INTERVAL_NS);
}

int64_t children_due_ns(const struct remotes *remotes)
{
    return remotes->children.searched_ns < remotes->children.expect_until_ns
               ? remotes->children.search_ns
               : NO_DEADLINE;
}

void children_expect(struct remotes *remotes)
{
    remotes->children.expect_until_ns = monotonic_ns() + EXPECT_FOR_NS;
}

/* A reaped child's time moves from its own clock to its parent's total. */
static void explain_busy_children(struct remotes *remotes)
{
    const struct listed_process *const listed = remotes->descendants.listed.data;
    int64_t total_ns = reaped_by(remotes, remotes->first_pid);
    if (total_ns < 0)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&remotes->descendants.listed, struct listed_process); i++) {
        if (!listed[i].is_descendant)
            continue;
        const int64_t own_ns = clock_ns(process_cpu_clock(listed[i].pid, CLOCK_EXACT));
        const int64_t reaped_ns = reaped_by(remotes, listed[i].pid);
        total_ns += MAXIMUM(own_ns, 0) + MAXIMUM(reaped_ns, 0);
    }
    const bool were_busy =
        remotes->children.used_ns >= 0 && total_ns - remotes->children.used_ns > BUSY_CHILDREN_NS;
    remotes->children.used_ns = total_ns;
    for (enum profile_kind kind = PROFILE_CPU; were_busy && kind <= PROFILE_WALL; kind++)
        sink_note(
            &remotes->gatherer->sink, kind,
            "the children of process %d were busy, and are not in this profile: add --children",
            remotes->first_pid);
}

void children_account(struct remotes *remotes)
{
    if (!remotes->follows_children && remotes->sampler.hz == 0) {
        remotes->children.used_ns = -1;
        return;
    }
    search(remotes);
    remotes_clear_up(remotes, false);
    if (!remotes->follows_children)
        explain_busy_children(remotes);
    else
        remotes->reaped_may_differ = !reaped_check(remotes);
}

void children_tick(struct remotes *remotes, int64_t now_ns)
{
    if (remotes->follows_children &&
        (remotes->live_count == 0 || children_due_ns(remotes) <= now_ns))
        search(remotes);
}
