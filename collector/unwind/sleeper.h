/* The stack of a thread that is standing still, in this process or another. Copy it
 * (stack_copy.h), make sure that the thread has not run meanwhile, and only then unwind the copy.
 */
#pragma once

#include "collector/base/task_wait.h"
#include "collector/unwind/unwinder.h"

/* A stack that begins at the few registers that a wait reveals. The caller sets its generation and
 * its time. */
struct raw_stack sleeper_from_wait(const struct task_wait *wait);

/* A wait does not reveal the frame pointer. If a frame needs it, this works it out from the copy,
 * after which the stack can be unwound like any other. */
void sleeper_recover(struct unwinder *unwinder, struct raw_stack *stack);

/* Writes the program counter and each return address, and returns how the walk ended. */
int sleeper_walk(struct unwinder *unwinder, const struct raw_stack *stack,
                 uint64_t addresses[STACK_FRAMES_MAX], uint32_t *count);
