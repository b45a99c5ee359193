/* Any JIT's code, as its perf map, the GDB JIT interface and pprofd_name_code describe it. Nothing
 * is looked for until a sample has met such code. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime generated_runtime;

/* Whether the process has written a perf map. It takes a few system calls. */
bool generated_has_perf_map(const struct runtime_process *process);
