/* Copying the stack of a thread that is standing still, in this process or another. */
#pragma once

#include "collector/base/proc.h"
#include "collector/unwind/walker.h"

enum { SIGNAL_FRAME_BYTES_MAX = 16 << 10 };

/* A stack may be too long for its copy because of one vast frame near its root, such as Ruby makes
 * for each thread. So this much is copied from the root end too. */
enum { ROOT_END_BYTES = 16 << 10 };

struct stack_copy {
    uint64_t start;
    uint64_t size;
    const uint8_t *bytes;
    bool cut; /* the stack goes on above it */
};

/* Of a thread's own stack; zero if they are not known. */
struct stack_bounds {
    uint64_t low;
    uint64_t high;
};

/* Copies what lies above the cursor into `bytes`, and sets the cursor's root. A guard page within
 * the bounds is copied as zeros. Takes no lock and allocates nothing. */
void stack_copy_take(struct process_memory memory, struct stack_bounds bounds,
                     struct cursor *cursor, struct stack_copy copies[STACK_COPIES_MAX],
                     uint8_t bytes[STACK_COPY_BYTES_MAX]);

bool stack_copies_read(const struct stack_copy copies[STACK_COPIES_MAX], uint64_t address,
                       uint64_t *word);

/* To and from the form that a channel holds, where the copies' bytes follow one another. The first
 * is safe in a signal handler. */
static inline void unfinished_write(struct unfinished *rest, const struct cursor *cursor,
                                    const struct stack_copy copies[STACK_COPIES_MAX])
{
#pragma GCC unroll 64
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        rest->registers[i] = cursor->registers.values[i];
    rest->root = cursor->root;
    rest->interrupted = cursor->interrupted;
    rest->guessed = cursor->guessed;
    for (size_t i = 0; i < STACK_COPIES_MAX; i++) {
        rest->copies[i].start = copies[i].start;
        rest->copies[i].size = (uint32_t)copies[i].size;
        rest->copies[i].cut = copies[i].cut;
    }
}

void unfinished_read(const struct unfinished *rest, const uint8_t *bytes, struct cursor *cursor,
                     struct stack_copy copies[STACK_COPIES_MAX]);
