/* The kernel's frames, for the samples that a process takes itself.
 *
 * Its handler runs only once the kernel has returned. So while a request wants them, each busy
 * thread has a perf event that sends no signal, and records the kernel's stack with the place in
 * the program that led there, ten times as often. A sample gets the latest stack from its own
 * place: the same thread, instruction and stack pointer. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/gather/sample.h"

struct target;
struct target_thread;

enum { KERNEL_FRAMES_MAX = 62 };

struct kernel_stack {
    uint64_t place; /* see signal_context.h */
    uint64_t count;
    frame_t frames[KERNEL_FRAMES_MAX];
};

/* One target's. Zeroed, it is off. */
struct kernel_stacks {
    struct buffer followed;
    struct kernel_stack *latest; /* by a hash of the place; null while it is off */
    bool are_refused;
};

/* Follows the demand. Returns when it must be called next, or NO_DEADLINE. */
int64_t kernel_stacks_tick(struct target *target);
/* For a CPU sample of a thread that may be null. `place` is 0 for one from user mode. */
void kernel_stacks_add(struct target *target, const struct target_thread *thread, uint64_t place,
                       struct sample *sample);
/* From a perf sample's call chain. */
void kernel_stack_read(struct kernel_stack *stack, const uint64_t *chain, uint64_t count);

/* A forked child has neither the descriptors nor the rings. A gatherer whose thread has ended has
 * only the rings. */
enum kernel_holdings { HOLDS_NOTHING, HOLDS_RINGS, HOLDS_EVENTS };
void kernel_stacks_free(struct target *target, enum kernel_holdings holdings);
