/* LuaJIT: native stacks through its traces. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime luajit_runtime;
