/* Any JIT's code, as its perf map, the GDB JIT interface and pprofd_name_code describe it. Nothing
 * is looked for until a sample has met such code. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime generated_runtime;
