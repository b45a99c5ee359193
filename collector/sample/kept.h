/* Stacks that the collector holds on to until it knows what they weigh. They come from one pool of
 * fixed size. */
#pragma once

#include "collector/sample/collection.h"
#include "collector/sample/threads.h"

struct kept {
    struct kept *next; /* for its owner's list */
    int64_t weight_ns;
    int64_t time_ns;
    int state;       /* see task.h */
    uint32_t labels; /* a set */
    uint32_t generation;
    uint32_t frame_count;
    uint32_t text_size;
    uint32_t size_class;
    frame_t frames[]; /* and then the text */
};

/* A copy of the sample's stack, or null when the pool is full. */
struct kept *kept_new(const struct sample *sample, int state, uint32_t labels, uint32_t generation);
/* [unsampled], under the function that a thread began in, for when its stack cannot be had. */
struct kept *kept_unsampled(struct collection *collection, uint64_t start_address, uint32_t labels);
bool kept_equal(const struct kept *a, const struct kept *b);
void kept_free(struct kept *kept);
/* Frees them all at once. */
void kept_free_pool(void);

/* Hands the sink a sample with this stack and state. Null stands for [lost]. */
void kept_emit(struct collection *collection, const struct kept *kept, int state,
               struct sample sample);
