/* Go. Its frames are native ones, with rules and names from its own table. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime go_runtime;
extern const struct host_part go_host_part;
