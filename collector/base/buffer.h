/* A growable run of bytes in pages of its own, so that every byte goes back to the kernel. A
 * zeroed buffer is empty. */
#pragma once

#include "collector/base/pages.h"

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
