#include "collector/base/buffer.h"

#include "collector/base/own_memory.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#define SMALLEST_CAPACITY (16 * KIB)

/* Mappings of the smallest capacity, or null. An exchange passes one from thread to thread, and
 * orders the writes to it. */
static _Atomic(void *) spares[MIB / SMALLEST_CAPACITY];
static bool keeps_spares;

void own_memory_begin(void)
{
    pages_open_arena();
    keeps_spares = true;
}

static bool may_be_spare(size_t capacity)
{
    return capacity == SMALLEST_CAPACITY && keeps_spares;
}

/* Zeroed, or null. */
static void *take_mapping(size_t capacity)
{
    for (size_t i = 0; i < COUNT_OF(spares) && may_be_spare(capacity); i++) {
        void *const spare = spares[i] ? atomic_exchange(&spares[i], NULL) : NULL;
        if (spare)
            return memset(spare, 0, capacity);
    }
    return pages_allocate(capacity);
}

static void release_mapping(void *mapping, size_t capacity)
{
    for (size_t i = 0; i < COUNT_OF(spares) && mapping && may_be_spare(capacity); i++)
        if (!spares[i])
            mapping = atomic_exchange(&spares[i], mapping);
    pages_free(mapping, capacity);
}

static bool reserve(struct buffer *buffer, size_t size)
{
    if (buffer->data && size <= buffer->capacity - buffer->size)
        return true;
    if (size > SIZE_MAX / 4)
        return false;
    const size_t capacity =
        ROUND_UP(buffer->size + MAXIMUM(size, buffer->size) + 1, SMALLEST_CAPACITY);
    void *const data = buffer->data ? pages_grow(buffer->data, buffer->capacity, capacity)
                                    : take_mapping(capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

void *buffer_extend(struct buffer *buffer, size_t size)
{
    if (!reserve(buffer, size))
        return NULL;
    buffer->size += size;
    return memset((char *)buffer->data + buffer->size - size, 0, size);
}

int buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    if (!reserve(buffer, size))
        return -ENOMEM;
    if (size > 0)
        memcpy((char *)buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    return 0;
}

void buffer_remove(struct buffer *buffer, size_t offset, size_t size)
{
    if (size == 0)
        return;
    char *const gap = (char *)buffer->data + offset;
    memmove(gap, gap + size, buffer->size - offset - size);
    buffer->size -= size;
}

int buffer_write(const struct buffer *buffer, int fd)
{
    for (size_t written = 0; written < buffer->size;) {
        const ssize_t size =
            write(fd, (const char *)buffer->data + written, buffer->size - written);
        if (size >= 0)
            written += (size_t)size;
        else if (errno == EAGAIN)
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

void buffer_free(struct buffer *buffer)
{
    release_mapping(buffer->data, buffer->capacity);
    *buffer = (struct buffer){0};
}
