/* Following many frames' pointers side by side, so that each step costs one system call for them
 * all. Safe in a signal handler. */
#pragma once

#include "collector/base/common.h"
#include "collector/base/public.h"

enum { BATCH_RANGES = 192, BATCH_WORDS = 1792, BATCH_RANGE_BYTES_MAX = 256 };

/* It belongs in a trace's `scratch`. */
struct batch {
    struct pprofd_trace *trace;
    size_t count;
    size_t read; /* of the words; those from here to `used` are for the ranges */
    size_t used;
    struct pprofd_range ranges[BATCH_RANGES];
    uint64_t words[BATCH_WORDS];
};

/* Also ends the life of all that was read. */
void batch_begin(struct batch *batch, struct pprofd_trace *trace);
/* Where these bytes will be after the next batch_read. They are zeros if they cannot be read, if
 * `address` is in the first page, or if the batch is full. */
const void *batch_add(struct batch *batch, uint64_t address, size_t size);
void batch_read(struct batch *batch);

/* Aligned members of a structure that was read. */
static inline uint64_t member_64(const void *bytes, size_t offset)
{
    return ((const uint64_t *)bytes)[offset / sizeof(uint64_t)];
}

/* Little-endian, so a smaller member is the low bits of this. */
static inline uint32_t member_32(const void *bytes, size_t offset)
{
    return (uint32_t)(member_64(bytes, offset) >> offset % sizeof(uint64_t) * 8);
}
