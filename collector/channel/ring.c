/* The consumer's side of a ring. */
#include "collector/channel/ring.h"

#include "collector/channel/untrusted.h"

#include <errno.h>

int ring_take(const struct ring *ring, uint64_t *copy, uint32_t words_max)
{
    uint32_t tail = atomic_load_explicit(&ring->positions->tail, memory_order_relaxed);
    const uint32_t head = atomic_load_explicit(&ring->positions->head, memory_order_acquire);
    int result = 0;
    while (result == 0 && tail != head) {
        const uint32_t used = head - tail, position = tail & (ring->capacity - 1);
        const uint32_t before_end = ring->capacity - position;
        uint64_t length = 0;
        if (used <= ring->capacity)
            untrusted_copy(&length, ring->words + position, sizeof length);
        if (length == RING_WRAP && before_end <= used) {
            tail += before_end;
        } else if (length == 0 || length > words_max || length >= MINIMUM(used, before_end)) {
            tail = head;
            result = -EBADMSG;
        } else {
            untrusted_copy(copy, ring->words + position + 1, length * sizeof *copy);
            tail += (uint32_t)length + 1;
            result = (int)length;
        }
        atomic_store_explicit(&ring->positions->tail, tail, memory_order_release);
    }
    return result;
}
