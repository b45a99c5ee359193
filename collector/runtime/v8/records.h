/* A table of what has been read from V8's objects. Another object may come to have the address of
 * one, so the key also has a fingerprint. Zeroed, it is empty. */
#pragma once

#include "collector/base/buffer.h"

enum { V8_RECORDS_MAX = 1 << 15 };

struct v8_key {
    uint64_t object;
    uint64_t fingerprint;
};

struct v8_records {
    struct buffer records; /* each begins with its key */
    struct buffer slots;
};

/* Records are numbered from 1, and 0 is none. `size` is that of each. */
uint32_t v8_records_find(const struct v8_records *table, size_t size, struct v8_key key);
uint32_t v8_records_add(struct v8_records *table, size_t size, const void *record);
/* Valid until the next is added. */
static inline void *v8_records_at(const struct v8_records *table, size_t size, uint32_t number)
{
    return (char *)table->records.data + (number - 1) * size;
}

static inline bool v8_records_are_crowded(const struct v8_records *table, size_t size)
{
    return table->records.size / size > V8_RECORDS_MAX / 4 * 3;
}

void v8_records_free(struct v8_records *table);
