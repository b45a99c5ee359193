#include "collector/base/buffer.h"

#include "collector/base/buffer_spares.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#define SMALLEST_CAPACITY (16 * KIB)

/* Mappings of the smallest capacity, or null. An exchange passes one from thread to thread, and
 * orders the writes to it. Nothing depends on the flag's order. */
static _Atomic(void *) spares[MIB / SMALLEST_CAPACITY];
static atomic_bool keeps_spares;

void *pages_allocate(size_t size)
{
    void *const pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    /* One touched byte must not cost a huge page. */
    if (size >= 2 * MIB)
        madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

void pages_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, size);
}

void pages_populate(void *pages, size_t size)
{
    enum { POPULATE_WRITE = 23 }; /* of Linux 5.14, which older headers lack */
    madvise(pages, size, POPULATE_WRITE);
}

void pages_discard(void *start, size_t size)
{
    const size_t page = (size_t)getpagesize();
    const size_t skipped = ROUND_UP((uintptr_t)start, page) - (uintptr_t)start;
    if (size >= skipped + page)
        madvise((char *)start + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

void buffer_keep_spares(void)
{
    atomic_store_explicit(&keeps_spares, true, memory_order_relaxed);
}

static bool may_be_spare(size_t capacity)
{
    return capacity == SMALLEST_CAPACITY &&
           atomic_load_explicit(&keeps_spares, memory_order_relaxed);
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
    void *const data = buffer->data
                           ? mremap(buffer->data, buffer->capacity, capacity, MREMAP_MAYMOVE)
                           : take_mapping(capacity);
    if (!data || data == MAP_FAILED)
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
