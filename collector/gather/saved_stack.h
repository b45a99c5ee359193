/* Stacks that the gatherer holds on to until it knows what they weigh. They come from one pool of
 * fixed size. */
#pragma once

#include "collector/gather/sample.h"

enum { STACK_SIZE_CLASSES = 11 };

struct target;

struct saved_stack {
    struct saved_stack *next; /* for its owner's list */
    int64_t weight_ns;
    int64_t time_ns;
    uint64_t last_serial; /* of the modules, when it was saved */
    int state;            /* see task_wait.h */
    uint32_t labels;      /* a set */
    struct trace_span span;
    uint32_t generation;
    uint32_t frame_count;
    uint32_t text_size;
    uint16_t name_size; /* of its thread's name from a runtime, or 0 */
    uint16_t size_class;
    frame_t frames[]; /* and then the text, and that name */
};

/* Zeroed, it is empty. */
struct stack_pool {
    char *memory;
    size_t used;
    struct saved_stack *unused[STACK_SIZE_CLASSES];
};

/* Frees all its stacks at once. */
void stack_pool_free(struct stack_pool *pool);

/* A copy of the sample's stack, or null when the pool is full. */
struct saved_stack *saved_stack_new(struct target *target, const struct sample *sample, int state,
                                    uint32_t labels, uint32_t generation);
/* [unsampled], under the function that a thread began in, for when its stack cannot be had. */
struct saved_stack *saved_stack_unsampled(struct target *target, uint64_t start_address,
                                          uint32_t labels);
bool saved_stack_equal(const struct saved_stack *a, const struct saved_stack *b);
void saved_stack_free(struct target *target, struct saved_stack *stack);

/* Hands the sink a sample with this stack and state. Null stands for [lost]. */
void saved_stack_emit(struct target *target, const struct saved_stack *stack, int state,
                      struct sample sample);
