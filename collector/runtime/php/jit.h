/* Native stacks through the code of opcache's JIT, on the gatherer. That code has no frame of its
 * own: the interpreter's loop jumps to it, and it runs in the loop's. */
#pragma once

#include "collector/runtime/runtime.h"

/* Whether the module with this number is such code. */
bool php_jit_owns(const struct address_space *space, uint32_t number);

/* As a pprofd_tracer's `claim` and `step`. `loop` is where execute_ex begins. */
size_t php_jit_claim(const struct address_space *space, struct pprofd_range *ranges,
                     size_t capacity);
enum pprofd_trace_result php_jit_step(struct unwinder *unwinder, uint64_t loop,
                                      struct pprofd_trace *trace);
