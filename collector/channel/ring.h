/* A queue of variable-sized records from one producer, which may be a signal handler, to one
 * consumer, which may be another process. Each record is contiguous and word-aligned.
 *
 * `head` is stored with release after a record is written, and `tail` after one is read; each
 * side loads the other's with acquire. That is all the ordering there is. */
#pragma once

#include "collector/base/common.h"

#include <stdatomic.h>

/* In words, counted since the ring was last reset. They wrap. */
struct ring_positions {
    _Atomic uint32_t head;
    _Atomic uint32_t tail;
};

/* Where one side finds a ring. Each side keeps its own, out of the other's reach. */
struct ring {
    struct ring_positions *positions;
    uint64_t *words;
    uint32_t capacity; /* in words; a power of two, or 0 for a ring that takes nothing */
};

/* Each record follows a word that holds its length, or this, which sends readers to the start. */
#define RING_WRAP UINT64_MAX

/* The longest record, in words, that could be reserved now. */
static inline uint32_t ring_room(const struct ring *ring)
{
    const uint32_t head = atomic_load_explicit(&ring->positions->head, memory_order_relaxed);
    const uint32_t tail = atomic_load_explicit(&ring->positions->tail, memory_order_acquire);
    const uint32_t unused = ring->capacity - MINIMUM(head - tail, ring->capacity);
    const uint32_t before_end = ring->capacity - (head & (ring->capacity - 1));
    const uint32_t run = unused <= before_end ? unused : MAXIMUM(before_end, unused - before_end);
    return run > 0 ? run - 1 : 0;
}

/* Room for a record of at least one word, or null. */
static inline uint64_t *ring_reserve(const struct ring *ring, uint32_t words)
{
    if (words > ring_room(ring))
        return NULL;
    /* A ring with room has words, which a static analyzer cannot tell. */
    if (!ring->words)
        __builtin_unreachable();
    const uint32_t head = atomic_load_explicit(&ring->positions->head, memory_order_relaxed);
    const uint32_t position = head & (ring->capacity - 1);
    if (words < ring->capacity - position)
        return ring->words + position + 1;
    ring->words[position] = RING_WRAP;
    atomic_store_explicit(&ring->positions->head, head + ring->capacity - position,
                          memory_order_release);
    return ring->words + 1;
}

/* Publishes the reserved record, which may have turned out shorter. */
static inline void ring_commit(const struct ring *ring, uint32_t words)
{
    const uint32_t head = atomic_load_explicit(&ring->positions->head, memory_order_relaxed);
    ring->words[head & (ring->capacity - 1)] = words;
    atomic_store_explicit(&ring->positions->head, head + words + 1, memory_order_release);
}

/* Only a hint, unless the caller keeps the producer out. */
static inline bool ring_is_empty(const struct ring *ring)
{
    return atomic_load_explicit(&ring->positions->tail, memory_order_relaxed) ==
           atomic_load_explicit(&ring->positions->head, memory_order_relaxed);
}

/* Empties the ring, while neither side is using it. */
static inline void ring_reset(const struct ring *ring)
{
    atomic_store_explicit(&ring->positions->head, 0, memory_order_relaxed);
    atomic_store_explicit(&ring->positions->tail, 0, memory_order_relaxed);
}

/* Moves the oldest record into `copy`, and returns its length in words: 0 if there is none. It
 * trusts nothing that the producer can write: a ring that makes no sense, or a record longer than
 * `words_max`, is emptied, and gives -EBADMSG. */
int ring_take(const struct ring *ring, uint64_t *copy, uint32_t words_max);
