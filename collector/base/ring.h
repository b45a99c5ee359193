/* A queue of variable-sized records from one producer, which may be a signal handler, to one
 * consumer. Each record is contiguous and word-aligned.
 *
 * `head` is stored with release after a record is written, and `tail` after one is read; each
 * side loads the other's with acquire. That is all the ordering there is. */
#pragma once

#include "collector/base/common.h"

#include <stdatomic.h>

struct ring {
    uint64_t *words;
    uint32_t capacity; /* in words; a power of two */
    _Atomic uint32_t head;
    _Atomic uint32_t tail;
};

/* Each record follows a word that holds its length, or this, which sends readers to the start. */
#define RING_WRAP UINT64_MAX

/* The longest record, in words, that could be reserved now. */
static inline uint32_t ring_room(const struct ring *ring)
{
    const uint32_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
    const uint32_t unused =
        ring->capacity - (head - atomic_load_explicit(&ring->tail, memory_order_acquire));
    const uint32_t before_end = ring->capacity - (head & (ring->capacity - 1));
    const uint32_t run = unused <= before_end ? unused : MAXIMUM(before_end, unused - before_end);
    return run > 0 ? run - 1 : 0;
}

/* Room for a record of at least one word, or null. */
static inline uint64_t *ring_reserve(struct ring *ring, uint32_t words)
{
    if (words > ring_room(ring))
        return NULL;
    const uint32_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
    const uint32_t position = head & (ring->capacity - 1);
    if (words < ring->capacity - position)
        return ring->words + position + 1;
    ring->words[position] = RING_WRAP;
    atomic_store_explicit(&ring->head, head + ring->capacity - position, memory_order_release);
    return ring->words + 1;
}

/* Publishes the reserved record, which may have turned out shorter. */
static inline void ring_commit(struct ring *ring, uint32_t words)
{
    const uint32_t head = atomic_load_explicit(&ring->head, memory_order_relaxed);
    ring->words[head & (ring->capacity - 1)] = words;
    atomic_store_explicit(&ring->head, head + words + 1, memory_order_release);
}

/* The oldest record, or null. It stays until ring_consume. */
static inline const uint64_t *ring_peek(struct ring *ring)
{
    uint32_t tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    while (tail != atomic_load_explicit(&ring->head, memory_order_acquire)) {
        const uint32_t position = tail & (ring->capacity - 1);
        if (ring->words[position] != RING_WRAP)
            return ring->words + position + 1;
        tail += ring->capacity - position;
        atomic_store_explicit(&ring->tail, tail, memory_order_release);
    }
    return NULL;
}

static inline uint32_t ring_record_words(const uint64_t *record)
{
    return (uint32_t)record[-1];
}

static inline void ring_consume(struct ring *ring, const uint64_t *record)
{
    const uint32_t tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    atomic_store_explicit(&ring->tail, tail + ring_record_words(record) + 1, memory_order_release);
}

/* Empties the ring, while neither side is using it. */
static inline void ring_reset(struct ring *ring)
{
    atomic_store_explicit(&ring->head, 0, memory_order_relaxed);
    atomic_store_explicit(&ring->tail, 0, memory_order_relaxed);
}
