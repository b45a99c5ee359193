#include "daemon/attach/sampler.h"

#include "collector/base/clock.h"
#include "daemon/attach/stack.h"

#include <string.h>

struct task_record {
    struct perf_event_header header;
    uint32_t pid, parent_pid;
    uint32_t tid, parent_tid;
};

struct name_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[];
};

struct lost_record {
    struct perf_event_header header;
    uint64_t event_id;
    uint64_t count;
};

/* The mappings are read after the sample in hand was taken. A library that took its place later
 * than that must wait for the next generation, even if it was also there before: another may have
 * come and gone in between. */
static void postpone_later_code(void *context, uint64_t start, uint64_t size)
{
    const struct address_space *const space = context;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        struct placement *const placement = (struct placement *)space->placements.data + i;
        if (placement->is_elf && placement->start < start + size && start < placement->limit)
            placement->first_generation = space->generation + 1;
    }
}

static void refresh_code(struct sampler *sampler)
{
    struct address_space *const space = &sampler->target->collection.unwinder.space;
    if (space->generation == sampler->target->generation)
        return;
    space->trusted_generation = sampler->target->generation;
    if (target_refresh(sampler->target))
        rings_peek_mappings(&sampler->rings, postpone_later_code, space);
}

static void take_sample(struct sampler *sampler, const struct ring_record *record,
                        const struct record_origin *origin)
{
    struct collection *const collection = &sampler->target->collection;
    struct follower *const follower = roster_enter(sampler->roster, (pid_t)origin->tid);
    if (!follower)
        return;
    if (follower->event_ids[record->cpu] == 0)
        follower->event_ids[record->cpu] = origin->event_id;
    if (follower->event_ids[record->cpu] != origin->event_id)
        return;
    refresh_code(sampler);
    frame_t frames[STACK_FRAMES_MAX + 1];
    const int64_t period_ns = sampler->ledger.period_ns;
    struct sample sample = {.kind = PROFILE_CPU,
                            .pid = collection->pid,
                            .time_ns = record->time_ns,
                            .values = {period_ns},
                            .frames = frames,
                            .frame_count = stack_unwind_sample(sampler->target, record, frames)};
    memcpy(sample.thread, follower->name, sizeof sample.thread);
    collection->sink.add(&sample);
    sampler->ledger.sampled_ns += period_ns;
    collection->counters.values[COUNTER_SAMPLES_COLD]++;
    collection->counters.values[COUNTER_SAMPLED_NS] += (uint64_t)period_ns;

    struct account *const account = &follower->account;
    if (account->open)
        account_wake(account, collection);
    account_set_running(account, kept_new(&sample, STATE_RUNNING, 0, sampler->target->generation),
                        account->open ? period_ns : 0);
}

static void take_start(struct sampler *sampler, const struct ring_record *record)
{
    const struct task_record *const task = (const void *)record->header;
    if ((pid_t)task->pid != sampler->target->collection.pid)
        return;
    const struct follower *const parent = roster_find(sampler->roster, (pid_t)task->parent_tid);
    struct follower *const follower = roster_enter(sampler->roster, (pid_t)task->tid);
    if (!follower)
        return;
    if (parent && parent != follower && !follower->name[0])
        memcpy(follower->name, parent->name, sizeof follower->name);
    follower->started_ns = record->time_ns;
    follower->ended = false;
}

static void take_name(struct sampler *sampler, const struct ring_record *record)
{
    const struct name_record *const renamed = (const void *)record->header;
    struct follower *const follower = roster_enter(sampler->roster, (pid_t)renamed->tid);
    if (!follower)
        return;
    if (renamed->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        roster_retire(sampler->roster, follower, record->time_ns);
        follower->started_ns = record->time_ns;
        follower->ended = false;
        sampler->target->generation++;
    }
    memset(follower->name, 0, sizeof follower->name);
    memcpy(follower->name, renamed->name, strnlen(renamed->name, sizeof follower->name - 1));
}

static void take_record(void *context, const struct ring_record *record)
{
    struct sampler *const sampler = context;
    const struct perf_event_header *const header = record->header;
    const struct record_origin *const origin =
        header->type == PERF_RECORD_SAMPLE
            ? (const void *)(header + 1)
            : (const void *)((const char *)header + header->size - sizeof *origin);
    if (header->type == PERF_RECORD_LOST) {
        sampler->target->collection.counters.values[COUNTER_SAMPLES_LOST] +=
            ((const struct lost_record *)header)->count;
        sampler->target->generation++;
    }
    if ((pid_t)origin->pid != sampler->target->collection.pid)
        return;
    if (header->type == PERF_RECORD_SAMPLE) {
        take_sample(sampler, record, origin);
    } else if (header->type == PERF_RECORD_MMAP) {
        sampler->target->generation++;
    } else if (header->type == PERF_RECORD_FORK) {
        take_start(sampler, record);
    } else if (header->type == PERF_RECORD_COMM) {
        take_name(sampler, record);
    } else if (header->type == PERF_RECORD_EXIT) {
        struct follower *const follower = roster_find(sampler->roster, (pid_t)origin->tid);
        if (follower)
            roster_retire(sampler->roster, follower, record->time_ns);
        /* Its memory is read by way of one thread. */
        if ((pid_t)origin->tid == sampler->target->collection.unwinder.space.pid)
            sampler->target->generation++;
    }
}

/* How many records a full ring lost is told only with the next that fits, which may never come. So
 * the ledger works out their weight. */
void sampler_drain(struct sampler *sampler)
{
    rings_drain(&sampler->rings, take_record, sampler);
    if (!sampler->rings.overflowed)
        return;
    rings_drain(&sampler->rings, take_record, sampler);
    sampler->rings.overflowed = false;
    ledger_check(&sampler->ledger, true);
    sink_note(&sampler->target->collection.sink, PROFILE_CPU,
              "samples came faster than they were read, and some may be [lost]: lower the rate%s",
              geteuid() == 0 ? "" : ", or raise `ulimit -l` or kernel.perf_event_mlock_kb");
}

void sampler_settle(struct sampler *sampler)
{
    sampler_drain(sampler);
    if (sampler->hz > 0)
        ledger_check(&sampler->ledger, false);
}

/* Inherited events cannot be given a new period, so they are all replaced. That takes long if there
 * are many threads, and the ledger covers the time. */
int sampler_set_rate(struct sampler *sampler, int hz, struct reason *why)
{
    struct roster *const roster = sampler->roster;
    if (hz == sampler->hz)
        return 0;
    events_close(&sampler->events);
    sampler_settle(sampler);
    if (hz > 0)
        ledger_open(&sampler->ledger, sampler->target, SECOND_NS / hz, sampler->events.user_only);
    rings_close(&sampler->rings);
    const bool was_off = sampler->hz == 0;
    sampler->hz = 0;
    if (hz == 0)
        return 0;
    int error = rings_open(&sampler->rings, roster->cpu_count, hz, sampler->epoll_fd, why);
    if (error == 0)
        error = events_open(&sampler->events, roster, &sampler->rings, SECOND_NS / hz, why);
    if (error < 0) {
        rings_close(&sampler->rings);
        return error;
    }
    sampler->hz = hz;
    sampler->target->generation++;
    for (size_t i = 0; was_off && i < roster_count(roster); i++)
        target_read_name(sampler->target, roster_at(roster, i)->tid, roster_at(roster, i)->name);
    if (sampler->ledger.user_only != sampler->events.user_only)
        ledger_open(&sampler->ledger, sampler->target, SECOND_NS / hz, sampler->events.user_only);
    sampler_settle(sampler);
    return 0;
}

void sampler_explain(const struct sampler *sampler, enum profile_kind kind)
{
    const struct sink *const sink = &sampler->target->collection.sink;
    if (sampler->events.user_only && kind != PROFILE_THREADS)
        sink_note(sink, kind,
                  "system time is %s: sampling it needs root, CAP_PERFMON or "
                  "kernel.perf_event_paranoid at most 1",
                  kind == PROFILE_CPU ? "left out" : "[unsampled]");
    if (sampler->events.threads_left_out > 0)
        sink_note(sink, kind,
                  "the running time of the %zu least busy threads is [unsampled]: each takes a "
                  "descriptor for every CPU, and there are %zu to spare (see `ulimit -n`)",
                  sampler->events.threads_left_out, sampler->events.fds_max);
    if (!target_is_readable(sampler->target))
        sink_note(sink, kind,
                  "the process's memory cannot be read, so %s: run pprofd as root, or set "
                  "kernel.yama.ptrace_scope to 0",
                  kind == PROFILE_CPU ? "stacks through the vDSO or a deleted library fall short"
                                      : "sleeping threads are [unsampled]");
}
