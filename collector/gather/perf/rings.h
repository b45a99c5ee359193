/* The buffers that the kernel writes perf records to, one for each CPU, read as one sequence.
 *
 * Each belongs to an event on our own process that counts nothing, so that it outlives any thread
 * of the target, and locked memory does not grow with their number. */
#pragma once

#include "collector/base/common.h"

#include <linux/perf_event.h>

/* A record's size is 16 bits. The kernel shortens the copy of the stack to fit. */
enum { RECORD_BYTES_MAX = 1 << 16, STACK_COPY_BYTES = RECORD_BYTES_MAX - 8 };

struct cpu_ring {
    int fd; /* -1 for a CPU that is offline */
    struct perf_event_mmap_page *page;
    uint64_t head; /* how far this pass reads */
};

struct rings {
    struct cpu_ring *by_cpu;
    int cpu_count;
    size_t bytes;    /* of each */
    bool overflowed; /* one was found full; for the reader to clear */
    uint64_t whole[RECORD_BYTES_MAX / sizeof(uint64_t)]; /* a record that wrapped round */
};

struct ring_record {
    const struct perf_event_header *header;
    int cpu;
    int64_t time_ns;
};

/* Every sample begins with this, after its header, and every other record ends with it. */
struct record_origin {
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    uint64_t event_id;
};

enum { RECORD_ORIGIN_FIELDS = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID };

/* Returns a descriptor or a negative errno. Sets what every event of a ring must agree on. */
int rings_open_event(struct perf_event_attr *attributes, pid_t tid, int cpu);

/* As large as suits the rate, or as the limit on locked memory allows. `epoll_fd` becomes readable
 * when there are samples. */
int rings_open(struct rings *rings, int cpu_count, int hz, int epoll_fd, struct reason *why);
void rings_close(struct rings *rings);

/* Hands over, in order of time, the records that are there now. */
void rings_drain(struct rings *rings, void (*take)(void *context, const struct ring_record *record),
                 void *context);
