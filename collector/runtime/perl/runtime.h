/* Finds Perl in a process, and switches its tracer on. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime perl_runtime;
extern const struct host_part perl_host_part;
