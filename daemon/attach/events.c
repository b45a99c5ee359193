#include "daemon/attach/events.h"

#include "collector/base/explain.h"
#include "daemon/attach/registers.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

enum {
    EVENTS_MAX = 1 << 17, /* each is over a kilobyte of the kernel's memory */
    OTHER_FDS_MAX = 2048, /* for modules and connections */
    LISTINGS_MAX = 4,     /* of threads, while more keep appearing */
};

struct candidate {
    pid_t tid;
    int64_t cpu_ns;
};

static int open_one(struct events *events, pid_t tid, int cpu, int64_t period_ns)
{
    for (;;) {
        struct perf_event_attr attributes = {
            .config = PERF_COUNT_SW_TASK_CLOCK,
            .sample_period = (uint64_t)period_ns,
            .sample_type = RECORD_ORIGIN_FIELDS | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
            .sample_regs_user = perf_register_mask,
            .sample_stack_user = STACK_COPY_BYTES,
            .sample_id_all = true,
            .exclude_kernel = events->user_only,
            .inherit = true,
            .inherit_thread = !events->with_children,
            .mmap = true,
            .comm = true,
            .task = true};
        const int fd = rings_open_event(&attributes, tid, cpu);
        if (fd == -EINVAL && !events->with_children)
            events->with_children = true;
        else if (fd == -EACCES && !events->user_only)
            events->user_only = true;
        else
            return fd;
    }
}

static int open_thread(struct events *events, const struct rings *rings, pid_t tid,
                       int64_t period_ns)
{
    if (BUFFER_COUNT(&events->fds, int) + (size_t)rings->cpu_count > events->fds_max) {
        events->threads_left_out++;
        return 0;
    }
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        if (!rings->by_cpu[cpu].page)
            continue;
        CLEANUP(close_fd) int fd = open_one(events, tid, cpu, period_ns);
        if (fd < 0)
            return fd == -ESRCH ? 0 : fd;
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rings->by_cpu[cpu].fd) < 0)
            return -errno;
        if (buffer_append(&events->fds, &fd, sizeof fd) < 0)
            return -ENOMEM;
        take_fd(&fd);
    }
    return 0;
}

static int compare_busiest_first(const void *left, const void *right)
{
    const struct candidate *const a = left, *const b = right;
    return (a->cpu_ns < b->cpu_ns) - (a->cpu_ns > b->cpu_ns);
}

/* The threads that have not been listed before, in the order in which they deserve descriptors. */
static int list_candidates(struct roster *roster, struct buffer *candidates)
{
    candidates->size = 0;
    roster_list(roster);
    for (size_t i = 0; i < roster_count(roster); i++) {
        struct follower *const follower = roster_at(roster, i);
        struct task_times times;
        if (follower->considered || follower->ended ||
            task_read_times(target_task(roster->target, follower->tid), &times) < 0)
            continue;
        follower->considered = true;
        const struct candidate candidate = {follower->tid, times.cpu_ns};
        if (buffer_append(candidates, &candidate, sizeof candidate) < 0)
            return -ENOMEM;
    }
    if (candidates->size > 0)
        qsort(candidates->data, BUFFER_COUNT(candidates, struct candidate),
              sizeof(struct candidate), compare_busiest_first);
    return 0;
}

static size_t count_spare_fds(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlim_t spare = limit.rlim_cur - MINIMUM(limit.rlim_cur / 2, (rlim_t)OTHER_FDS_MAX);
    return MINIMUM(spare, (rlim_t)EVENTS_MAX);
}

int events_open(struct events *events, struct roster *roster, const struct rings *rings,
                int64_t period_ns, struct reason *why)
{
    events->fds_max = count_spare_fds();
    for (size_t i = 0; i < roster_count(roster); i++) {
        roster_at(roster, i)->considered = false;
        memset(roster_at(roster, i)->event_ids, 0, (size_t)roster->cpu_count * sizeof(uint64_t));
    }
    CLEANUP(buffer_free) struct buffer candidates = {0};
    int error = 0;
    for (int listing = 0; !error && listing < LISTINGS_MAX; listing++) {
        error = list_candidates(roster, &candidates);
        const struct candidate *const each = candidates.data;
        for (size_t i = 0; !error && i < BUFFER_COUNT(&candidates, struct candidate); i++)
            error = open_thread(events, rings, each[i].tid, period_ns);
        if (candidates.size == 0)
            break;
    }
    if (error == 0)
        return 0;
    events_close(events);
    if (error == -EACCES || error == -EPERM)
        return target_explain_refusal(roster->target, why);
    return explain_errno(why, error, "cannot sample process %d%s", roster->target->collection.pid,
                         error == -EMFILE ? " (raise `ulimit -n`)" : "");
}

void events_close(struct events *events)
{
    for (size_t i = 0; i < BUFFER_COUNT(&events->fds, int); i++)
        close(((const int *)events->fds.data)[i]);
    buffer_free(&events->fds);
    events->threads_left_out = 0;
}
