#include "collector/gather/perf/records.h"

#include "collector/channel/event_period.h"
#include "collector/gather/census.h"
#include "collector/gather/cpu.h"
#include "collector/gather/dump.h"
#include "collector/gather/perf/stack.h"
#include "collector/gather/remote/remotes.h"
#include "collector/gather/thread_name.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

struct task_record {
    struct perf_event_header header;
    pid_t pid, parent_pid;
    pid_t tid, parent_tid;
};

struct name_record {
    struct perf_event_header header;
    pid_t pid, tid;
    char name[];
};

struct mapping_record {
    struct perf_event_header header;
    pid_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, inode_generation;
    uint32_t protection, flags;
    char path[];
};

struct lost_record {
    struct perf_event_header header;
    uint64_t event_id;
    uint64_t count;
};

/* The process that a record is about, if its records are wanted. One that turns out to have copies
 * of another's events needs none of its own. */
static struct remote *find_sampled(struct sampler *sampler, pid_t pid,
                                   const struct sampling_event *event)
{
    struct remotes *const remotes = sampler->remotes;
    struct remote *remote = remotes_find(remotes, pid);
    if (!remote && event && remotes->follows_children && pid > 0)
        remote = remotes_add(remotes, pid, NULL, false);
    if (!remote || remote->life > REMOTE_ENDING)
        return NULL;
    if (event && (remote->image.mode == REMOTE_WAITING || remote->image.mode == REMOTE_REFUSED)) {
        remote->image.mode = REMOTE_SAMPLED;
        remote->image.event_group = event->group;
    }
    return remote->image.mode == REMOTE_SAMPLED ? remote : NULL;
}

static void take_sample(struct sampler *sampler, struct remote *remote,
                        const struct ring_record *record, pid_t tid,
                        const struct sampling_event *event)
{
    struct target *const target = &remote->target;
    struct target_thread *const thread = census_enter(target, tid);
    if (!thread)
        return;
    if (event && event->batch != thread->event_batch) {
        if (events_have_batch(&sampler->events, thread->event_batch))
            return;
        thread->event_batch = event->batch;
    }
    if (event_sample_is_spare(tid, thread->event_samples++))
        return;
    target->operations->refresh_code(target);
    if (target->main_root == 0 && remote->image.entry == 0)
        unjoined_read_start(remote);
    struct sample sample = {.kind = PROFILE_CPU,
                            .pid = target->pid,
                            .time_ns = record->time_ns,
                            .values = {SECOND_NS / sampler->hz}};
    memcpy(sample.thread, thread->name, sizeof sample.thread);
    const bool has_stack = stack_compose(target, record, &sample);
    sampler->lacks_chains |= event && !event->has_chains && runtimes_want_chain(&target->runtimes);
    char labels[LABELS_TEXT_MAX];
    title_read_labels(target, 0, labels);
    thread_name_apply(target, &sample, labels);
    struct kernel_stack kernel;
    if (has_stack && target->gatherer->demand.kernel) {
        stack_read_kernel(record, &kernel);
        sample.kernel_frames = kernel.frames;
        sample.kernel_frame_count = (uint32_t)kernel.count;
    }
    target->gatherer->counters.values[COUNTER_SAMPLES_COLD]++;
    target->records++;
    if (has_stack && thread->stack_wanted) {
        thread->stack_wanted = false;
        dump_take_answer(
            target, thread,
            &(struct stack_answer){&sample, .generation = unwinder_generation(&target->unwinder)});
    }
    cpu_add(target, has_stack ? thread : NULL, &sample, 0, unwinder_generation(&target->unwinder));
}

/* Most threads that are started in numbers end before /proc could be asked about them. */
static struct target_thread *enter_thread(struct target *target, pid_t tid)
{
    struct target_thread *const thread = thread_table_find(&target->threads, tid);
    if (thread || target->has_inner_ids)
        return thread ? thread : census_enter(target, tid);
    return thread_table_add(&target->threads, tid, tid);
}

static void take_start(struct sampler *sampler, const struct ring_record *record,
                       const struct sampling_event *event)
{
    const struct task_record *const task = (const void *)record->header;
    struct remote *const parent = find_sampled(sampler, task->parent_pid, event);
    struct remote *const remote = find_sampled(sampler, task->pid, event);
    struct target_thread *const thread = remote ? enter_thread(&remote->target, task->tid) : NULL;
    if (!thread)
        return;
    thread->started_ns = record->time_ns;
    const struct target_thread *const starter =
        parent ? thread_table_find(&parent->target.threads, task->parent_tid) : NULL;
    if (starter && starter != thread)
        memcpy(thread->name, starter->name, sizeof thread->name);
    else
        census_read_name(&remote->target, thread);
    if (!parent || parent == remote || remote->target.unwinder.space.scanned_ns != 0)
        return;
    remote_inherit(remote, parent, unwinder_generation(&parent->target.unwinder));
    remote->image.needs_scan = parent->image.needs_scan;
    remote->image.entry = parent->image.entry;
}

/* The records that follow tell all that the new program maps. */
static void take_exec(struct remote *remote, int64_t time_ns)
{
    struct target *const target = &remote->target;
    FOR_EACH_TARGET_THREAD (thread, &target->threads)
        target_remove_thread(target, thread, time_ns);
    runtimes_pause(&target->runtimes);
    descriptions_free(&target->descriptions);
    target->title = (struct title){0};
    address_space_clear(&target->unwinder.space);
    remote->image.needs_scan = false;
    remote->image.entry = target->main_root = 0;
    target->unwinder.space.pid = target->pid;
    remote_locate(remote);
    unjoined_open_memory(remote);
}

static void take_name(struct remote *remote, const struct ring_record *record)
{
    const struct name_record *const renamed = (const void *)record->header;
    const bool is_exec = renamed->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    if (is_exec)
        take_exec(remote, record->time_ns);
    struct target_thread *const thread = enter_thread(&remote->target, renamed->tid);
    if (!thread)
        return;
    if (is_exec)
        thread->started_ns = record->time_ns;
    memset(thread->name, 0, sizeof thread->name);
    memcpy(thread->name, renamed->name, strnlen(renamed->name, sizeof thread->name - 1));
}

/* A record's path is from the process's root, and as /proc has it, from ours if that can be. */
static void write_path(const struct address_space *space, const char *recorded, char text[PATH_MAX])
{
    static const char deleted[] = " (deleted)";
    text[0] = '\0';
    if (strcmp(recorded, "//anon") == 0)
        return;
    char name[sizeof space->directory + 8];
    (void)snprintf(name, sizeof name, "%s/root", space->directory);
    const ssize_t root = recorded[0] == '/' && space->root == AT_FDCWD
                             ? readlinkat(space->proc, name, text, PATH_MAX - 1)
                             : 0;
    const size_t start = root > 1 ? (size_t)root : 0;
    (void)snprintf(text + start, PATH_MAX - start, "%s", recorded);
    const size_t length = strlen(text), kept = length - MINIMUM(length, strlen(deleted));
    if (strcmp(text + kept, deleted) == 0)
        text[kept] = '\0';
}

static void take_mapping(struct remote *remote, const struct ring_record *record)
{
    const struct mapping_record *const mapped = (const void *)record->header;
    struct address_space *const space = &remote->target.unwinder.space;
    char path[PATH_MAX];
    if (remote->image.needs_scan)
        return;
    write_path(space, mapped->path, path);
    address_space_add(space, &(struct mapping){.start = mapped->start,
                                               .limit = mapped->start + mapped->size,
                                               .offset = mapped->inode ? mapped->offset : 0,
                                               .inode = mapped->inode,
                                               .path = path,
                                               .readable = true,
                                               .executable = true});
}

static void take_end(struct remote *remote, const struct ring_record *record)
{
    struct target *const target = &remote->target;
    const pid_t tid = ((const struct task_record *)record->header)->tid;
    struct target_thread *const thread = thread_table_find(&target->threads, tid);
    if (thread)
        target_remove_thread(target, thread, record->time_ns);
    if (tid == target->unwinder.space.pid && target->threads.count > 0)
        remote_locate(remote);
}

void records_take(void *context, const struct ring_record *record)
{
    struct sampler *const sampler = context;
    const struct perf_event_header *const header = record->header;
    const struct record_origin *const origin =
        header->type == PERF_RECORD_SAMPLE
            ? (const void *)(header + 1)
            : (const void *)((const char *)header + header->size - sizeof *origin);
    const struct sampling_event *const event = events_find(&sampler->events, origin->event_id);
    if (header->type == PERF_RECORD_LOST) {
        sampler->remotes->gatherer->counters.values[COUNTER_SAMPLES_LOST] +=
            ((const struct lost_record *)header)->count;
        sampler->rings.overflowed = true;
        return;
    }
    if (header->type == PERF_RECORD_FORK) {
        take_start(sampler, record, event);
        return;
    }
    /* A process's last thread may end after it has been retired, and must not bring it back. */
    struct remote *const remote =
        find_sampled(sampler, (pid_t)origin->pid, header->type == PERF_RECORD_EXIT ? NULL : event);
    if (!remote)
        return;
    if (header->type == PERF_RECORD_SAMPLE)
        take_sample(sampler, remote, record, (pid_t)origin->tid, event);
    else if (header->type == PERF_RECORD_MMAP2)
        take_mapping(remote, record);
    else if (header->type == PERF_RECORD_COMM)
        take_name(remote, record);
    else if (header->type == PERF_RECORD_EXIT)
        take_end(remote, record);
}
