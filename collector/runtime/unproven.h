/* A runtime is read only on the architectures where its tests have been run. Elsewhere this stands
 * in for it: it notices the runtime, and says in a comment why its frames are missing. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime unproven_runtime;
