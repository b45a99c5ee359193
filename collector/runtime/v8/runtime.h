/* Finds V8 in a process, and has its frames stepped over and named. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime v8_runtime;
extern const struct host_part v8_host_part;
