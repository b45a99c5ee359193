/* What the profiler's signal does. */
#pragma once

#include "collector/capture/registry.h"

#include <signal.h>

/* Takes a sample. False if the signal is the host's own. Call it with every signal blocked. */
bool handler_on_signal(struct registry *registry, const siginfo_t *info, ucontext_t *context);
bool handler_owns_signal(const struct registry *registry, const siginfo_t *info);
