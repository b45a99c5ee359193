/* Finds CPython in a process, and switches its tracer on. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime cpython_runtime;
extern const struct host_part cpython_host_part;
