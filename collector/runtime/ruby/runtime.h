/* Finds Ruby in a process, and switches its tracer on. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime ruby_runtime;
extern const struct host_part ruby_host_part;
