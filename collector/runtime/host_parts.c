#include "collector/runtime/built_ins.h"

#include "collector/runtime/cpython/runtime.h"

const struct host_part *const host_parts[BUILT_IN_COUNT] = {
    [BUILT_IN_CPYTHON] = &cpython_host_part,
};
