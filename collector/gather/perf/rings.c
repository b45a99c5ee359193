#include "collector/gather/perf/rings.h"

#include "collector/base/access.h"
#include "collector/base/explain.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

enum {
    RING_BYTES_MIN = 2 * RECORD_BYTES_MAX,
    RING_BYTES_MAX = 16 << 20,
    ALL_RINGS_BYTES_MAX = 128 << 20,
    FILLS_PER_SECOND = 2, /* so we may be kept from reading for half a second */
    /* Waking promptly lets us find new code while it is still mapped, and an interpreter's frames
     * before they have changed. */
    WAKES_PER_SECOND = 500,
};

int rings_open_event(struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    attributes->size = sizeof *attributes;
    attributes->type = PERF_TYPE_SOFTWARE;
    attributes->exclude_hv = attributes->use_clockid = true;
    attributes->clockid = CLOCK_MONOTONIC;
    const long fd = access_open_event(attributes, tid, cpu);
    return fd < 0 ? -errno : (int)fd;
}

static size_t mapped_bytes(const struct rings *rings)
{
    return rings->bytes + (size_t)getpagesize();
}

void rings_close(struct rings *rings)
{
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        if (rings->by_cpu[cpu].page)
            munmap(rings->by_cpu[cpu].page, mapped_bytes(rings));
        close_fd(&rings->by_cpu[cpu].fd);
    }
    free(rings->by_cpu);
    rings->by_cpu = NULL;
    rings->cpu_count = 0;
}

static int explain_refusal(int error, struct reason *why)
{
    if (error == -EACCES)
        return explain(why, error,
                       "perf events are not allowed: run `sysctl kernel.perf_event_paranoid=2` (1 "
                       "adds system time), or run pprofd as root or with CAP_PERFMON");
    if (error == -EPERM || error == -ENOSYS)
        return explain(why, -ENOSYS,
                       "perf_event_open is not available: allow it in the seccomp filter (Docker: "
                       "--cap-add PERFMON; systemd: SystemCallFilter=perf_event_open), or attach "
                       "from outside the container");
    return explain_errno(why, error, "cannot open a perf event");
}

/* -EPERM if the rings would be more memory than we may lock. */
static int map_all(struct rings *rings, int cpu_count, int hz, int epoll_fd, struct reason *why)
{
    const size_t batch_bytes = (size_t)MAXIMUM(hz / WAKES_PER_SECOND, 1) * RECORD_BYTES_MAX;
    struct perf_event_attr attributes = {.config = PERF_COUNT_SW_DUMMY,
                                         .disabled = true,
                                         .exclude_kernel = true,
                                         .watermark = true,
                                         .wakeup_watermark =
                                             (uint32_t)MINIMUM(batch_bytes, rings->bytes / 4) -
                                             RECORD_BYTES_MAX / 4};
    rings->by_cpu = calloc((size_t)cpu_count, sizeof *rings->by_cpu);
    if (!rings->by_cpu)
        return explain_errno(why, -ENOMEM, "cannot sample");
    for (int cpu = 0; cpu < cpu_count; cpu++) {
        struct cpu_ring *const ring = &rings->by_cpu[rings->cpu_count++];
        const int fd = rings_open_event(&attributes, 0, cpu);
        ring->fd = MAXIMUM(fd, -1);
        if (fd == -ENODEV)
            continue;
        if (fd < 0)
            return explain_refusal(fd, why);
        void *const page = access_map_event(fd, mapped_bytes(rings));
        if (page == MAP_FAILED)
            return explain(why, -EPERM,
                           "cannot lock memory for the samples: raise `ulimit -l` or "
                           "kernel.perf_event_mlock_kb");
        ring->page = page;
        if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
            return explain_errno(why, -errno, "cannot watch a perf event");
    }
    return 0;
}

int rings_open(struct rings *rings, int cpu_count, int hz, int epoll_fd, struct reason *why)
{
    const size_t wanted = (size_t)hz * RECORD_BYTES_MAX / FILLS_PER_SECOND;
    rings->bytes = RING_BYTES_MAX;
    while (rings->bytes > 4 * (size_t)RING_BYTES_MIN &&
           (rings->bytes / 2 >= wanted || rings->bytes * (size_t)cpu_count > ALL_RINGS_BYTES_MAX))
        rings->bytes /= 2;
    for (;; rings->bytes /= 2) {
        const int error = map_all(rings, cpu_count, hz, epoll_fd, why);
        if (error < 0)
            rings_close(rings);
        if (error != -EPERM || rings->bytes == RING_BYTES_MIN)
            return error;
    }
}

/* Records are aligned to words, so no word wraps round. */
static const void *at(const struct rings *rings, const struct cpu_ring *ring, uint64_t position)
{
    return (const char *)ring->page + ring->page->data_offset + (position & (rings->bytes - 1));
}

/* Acquire: the kernel writes a record before it moves the head. */
static uint64_t read_head(const struct cpu_ring *ring)
{
    return __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static struct ring_record find_earliest(const struct rings *rings)
{
    struct ring_record earliest = {.time_ns = INT64_MAX};
    for (int cpu = 0; cpu < rings->cpu_count; cpu++) {
        const struct cpu_ring *const ring = &rings->by_cpu[cpu];
        if (!ring->page || ring->page->data_tail == ring->head)
            continue;
        const struct perf_event_header *const header = at(rings, ring, ring->page->data_tail);
        const size_t origin = header->type == PERF_RECORD_SAMPLE
                                  ? sizeof *header
                                  : header->size - sizeof(struct record_origin);
        const int64_t *const time_ns = at(
            rings, ring, ring->page->data_tail + origin + offsetof(struct record_origin, time_ns));
        if (!earliest.header || *time_ns < earliest.time_ns)
            earliest = (struct ring_record){header, cpu, *time_ns};
    }
    return earliest;
}

void rings_drain(struct rings *rings, void (*take)(void *context, const struct ring_record *record),
                 void *context)
{
    for (int cpu = 0; cpu < rings->cpu_count; cpu++)
        if (rings->by_cpu[cpu].page)
            rings->by_cpu[cpu].head = read_head(&rings->by_cpu[cpu]);
    for (struct ring_record record; (record = find_earliest(rings)).header;) {
        const struct cpu_ring *const ring = &rings->by_cpu[record.cpu];
        const uint64_t tail = ring->page->data_tail;
        const size_t size = record.header->size, room = rings->bytes - (tail & (rings->bytes - 1));
        if (size > room) {
            memcpy(rings->whole, record.header, room);
            memcpy((char *)rings->whole + room, at(rings, ring, 0), size - room);
            record.header = (const void *)rings->whole;
        }
        take(context, &record);
        rings->overflowed |= read_head(ring) - tail > rings->bytes - RECORD_BYTES_MAX;
        /* Release: we have done with the record before the kernel may write over it. */
        __atomic_store_n(&ring->page->data_tail, tail + size, __ATOMIC_RELEASE);
    }
}
