#include "collector/embedded/runtimes_module.h"

#include "collector/runtime/generated.h"
#include "collector/runtime/tracers.h"

_Static_assert(HOST_TRACERS_MAX + 1 == TRACERS_MAX, "one is CPython's");

EXPORT const struct runtimes_module pprofd_runtimes_module = {tracers_add, generated_follow};
