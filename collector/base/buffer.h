/* A growable run of bytes in a mapping of its own, so that the collector never enters the
 * host's malloc and every byte goes back to the kernel. A zeroed buffer is empty. */
#pragma once

#include "collector/base/common.h"

struct buffer {
    void *data; /* moves as the buffer grows */
    size_t size;
    size_t capacity;
};

#define BUFFER_COUNT(buffer, type) ((buffer)->size / sizeof(type))

/* Adds `size` zero bytes and returns the first, or null when there is no memory. */
void *buffer_extend(struct buffer *buffer, size_t size);
int buffer_append(struct buffer *buffer, const void *bytes, size_t size);
/* Removes bytes from the middle, closing the gap. */
void buffer_remove(struct buffer *buffer, size_t offset, size_t size);
/* Writes all of it, waiting for as long as that takes. */
int buffer_write(const struct buffer *buffer, int fd);
void buffer_free(struct buffer *buffer);

/* Zeroed memory that costs nothing until it is touched, or null. */
void *pages_allocate(size_t size);
void pages_free(void *pages, size_t size);
/* For pages that will all be written: one call costs less than a fault for each. */
void pages_populate(void *pages, size_t size);
/* Returns to the kernel the whole pages within a range; they read as zero afterwards. */
void pages_discard(void *start, size_t size);
