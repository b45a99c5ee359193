/* Taking the calling thread's stack and queueing it for the gatherer. All of it is safe in a signal
 * handler: it takes no lock, allocates nothing and keeps errno. A warm sample makes no system call,
 * unless its stack has changed shape or a runtime's tracer asks for other memory. */
#pragma once

#include "collector/capture/stack_reader.h"
#include "collector/runtime/tracers.h"

/* Each thread's working memory, since a handler may have little stack. */
struct capture_space {
    struct walk walk;
    struct record record;
    struct rule_memo memo;
    uint64_t addresses[STACK_FRAMES_MAX];
    struct stack_reader stack;
    /* These pages are touched only in a process that has a tracer. */
    uint64_t stack_pointers[STACK_FRAMES_MAX];
    struct trace_space tracing;
};

/* Samples are so far apart that each page is a miss. Asked for together, the misses overlap. */
static inline void capture_prefetch(const struct thread *thread)
{
    const struct capture_space *const space = thread->space;
    const struct channel *const channel = thread->registry->channel;
    const struct ring *const ring = &thread->ring;
    const uint32_t head = atomic_load_explicit(&ring->positions->head, memory_order_relaxed);
    const void *const places[] = {&space->walk,
                                  &space->record,
                                  &space->memo,
                                  space->addresses,
                                  &space->stack,
                                  &channel->rules,
                                  &channel->signal,
                                  &channel->pending,
                                  &channel->thread_context,
                                  &thread->slot->span,
                                  &ring->words[head & (ring->capacity - 1)]};
#pragma GCC unroll 16
    for (size_t i = 0; i < COUNT_OF(places); i++)
        __builtin_prefetch(places[i]);
}

/* Claims the thread's capture space, for the thread itself, and returns a record to fill in with
 * values. Null if a capture was interrupted to get here. */
struct record *capture_begin(struct thread *thread, uint8_t kind);
/* Walks from `thread->space->walk.cursor.registers`, which were those of an interrupted
 * instruction, and queues the record. `alternate` is the thread's signal stack, or null. False if
 * there was no room. */
bool capture_stack(struct thread *thread, const stack_t *alternate);
/* The same from ordinary code, such as a wrapper. The stack begins in the function that
 * `return_address` is in. */
bool capture_caller(struct thread *thread, const void *return_address);
/* Instead of a stack, queues the thread's start function under [unsampled]. */
bool capture_unsampled(struct thread *thread);
