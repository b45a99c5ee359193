#pragma once

#include "collector/capture/registry.h"

/* Where the thread was running when our signal fell due. If a signal of the host's was pending
 * too, the kernel has set up its handler first, and `context` is that handler's first instruction.
 */
ucontext_t *interrupted_context(const struct thread *thread, ucontext_t *context);
