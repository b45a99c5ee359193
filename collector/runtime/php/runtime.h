/* Finds PHP in a process, and switches its tracer on. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime php_runtime;
extern const struct host_part php_host_part;
