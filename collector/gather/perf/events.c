#include "collector/gather/perf/events.h"

#include "collector/base/explain.h"
#include "collector/channel/event_period.h"
#include "collector/gather/census.h"
#include "collector/unwind/perf_registers.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

enum {
    EVENTS_MAX = 1 << 17, /* each is over a kilobyte of the kernel's memory */
    OTHER_FDS_MAX = 2048, /* for modules and connections */
    LISTINGS_MAX = 4,     /* of threads, while more keep appearing */
};

struct candidate {
    struct target_thread *thread;
    int64_t cpu_ns;
};

static int open_one(struct events *events, pid_t tid, int cpu, int64_t period_ns)
{
    for (;;) {
        struct perf_event_attr attributes = {.config = PERF_COUNT_SW_TASK_CLOCK,
                                             .sample_period = event_real_period_ns(period_ns),
                                             .sample_type =
                                                 RECORD_ORIGIN_FIELDS | PERF_SAMPLE_CALLCHAIN |
                                                 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                             .exclude_callchain_kernel = events->user_only,
                                             .exclude_callchain_user = !events->with_chains,
                                             .sample_regs_user = perf_register_mask,
                                             .sample_stack_user = STACK_COPY_BYTES,
                                             .sample_id_all = true,
                                             .exclude_kernel = events->user_only,
                                             .inherit = true,
                                             .inherit_thread = !events->with_children,
                                             .mmap = true,
                                             .mmap2 = true,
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

static size_t count_open(const struct events *events)
{
    return BUFFER_COUNT(&events->list, struct sampling_event);
}

static int open_batch(struct events *events, const struct rings *rings,
                      struct target_thread *thread, int64_t period_ns)
{
    struct sampling_event event = {.batch = ++events->last_batch,
                                   .group = events->last_group,
                                   .has_chains = events->with_chains};
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        if (!rings->by_cpu[cpu].page)
            continue;
        CLEANUP(close_fd) int fd = event.fd = open_one(events, thread->tid, cpu, period_ns);
        if (fd < 0)
            return fd == -ESRCH ? 0 : fd;
        if (ioctl(fd, PERF_EVENT_IOC_ID, &event.id) < 0 ||
            ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rings->by_cpu[cpu].fd) < 0)
            return -errno;
        if (buffer_append(&events->list, &event, sizeof event) < 0)
            return -ENOMEM;
        take_fd(&fd);
        thread->event_batch = event.batch;
    }
    return 0;
}

static int compare_busiest_first(const void *left, const void *right)
{
    const struct candidate *const a = left, *const b = right;
    return (a->cpu_ns < b->cpu_ns) - (a->cpu_ns > b->cpu_ns);
}

/* The threads that have not been listed before, in the order in which they deserve descriptors. */
static int list_candidates(struct target *target, struct buffer *candidates)
{
    candidates->size = 0;
    census_take(target);
    FOR_EACH_TARGET_THREAD (thread, &target->threads) {
        if (thread->has_own_events)
            continue;
        thread->has_own_events = true;
        const struct candidate candidate = {thread,
                                            target->operations->thread_cpu_ns(target, thread->tid)};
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

static int open_group(struct events *events, struct target *target, const struct rings *rings,
                      int64_t period_ns)
{
    CLEANUP(buffer_free) struct buffer candidates = {0};
    int error = 0;
    for (int listing = 0; !error && listing < LISTINGS_MAX; listing++) {
        error = list_candidates(target, &candidates);
        const struct candidate *const each = candidates.data;
        for (size_t i = 0; !error && i < BUFFER_COUNT(&candidates, struct candidate); i++)
            if (count_open(events) + (size_t)rings->cpu_count > events->fds_max)
                target->unsampled_threads++;
            else
                error = open_batch(events, rings, each[i].thread, period_ns);
        if (candidates.size == 0)
            break;
    }
    return error;
}

static bool is_not_last(void *context, uint32_t group)
{
    return group != ((const struct events *)context)->last_group;
}

int64_t events_open(struct events *events, struct target *target, const struct rings *rings,
                    int64_t period_ns, struct reason *why)
{
    events->fds_max = count_spare_fds();
    events->last_group++;
    target->unsampled_threads = 0;
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        thread->has_own_events = false;
    const int error = open_group(events, target, rings, period_ns);
    if (error == 0)
        return events->last_group;
    events_close(events, is_not_last, events);
    if (error == -EACCES || error == -EPERM)
        return events_explain_refusal(target->pid, why);
    return explain_errno(why, error, "cannot sample process %d%s", target->pid,
                         error == -EMFILE ? " (raise `ulimit -n`)" : "");
}

void events_close(struct events *events, bool (*is_used)(void *context, uint32_t group),
                  void *context)
{
    struct sampling_event *const list = events->list.data;
    size_t kept = 0;
    uint32_t group = 0;
    bool keeps = false;
    for (size_t i = 0; i < count_open(events); i++) {
        if (list[i].group != group)
            keeps = is_used && is_used(context, list[i].group);
        group = list[i].group;
        if (keeps)
            list[kept++] = list[i];
        else
            close(list[i].fd);
    }
    events->list.size = kept * sizeof *list;
    if (kept == 0)
        buffer_free(&events->list);
}

static int compare_ids(const void *left, const void *right)
{
    const struct sampling_event *const a = left, *const b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static int compare_batches(const void *left, const void *right)
{
    const struct sampling_event *const a = left, *const b = right;
    return (a->batch > b->batch) - (a->batch < b->batch);
}

static const struct sampling_event *search(const struct events *events, struct sampling_event key,
                                           int (*compare)(const void *left, const void *right))
{
    return count_open(events) == 0
               ? NULL
               : bsearch(&key, events->list.data, count_open(events), sizeof key, compare);
}

const struct sampling_event *events_find(const struct events *events, uint64_t id)
{
    return search(events, (struct sampling_event){.id = id}, compare_ids);
}

bool events_have_batch(const struct events *events, uint32_t batch)
{
    return search(events, (struct sampling_event){.batch = batch}, compare_batches) != NULL;
}

int events_explain_refusal(pid_t pid, struct reason *why)
{
    return explain(why, -EACCES,
                   "no permission to examine process %d, which is another user's, has changed its "
                   "user or has capabilities: run pprofd as root (in a container, with "
                   "CAP_SYS_PTRACE and CAP_PERFMON)",
                   pid);
}
