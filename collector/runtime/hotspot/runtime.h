/* HotSpot, the JVM of OpenJDK. Nothing runs in the process: the gatherer claims the code cache, and
 * steps over its frames in the copy of the stack. */
#pragma once

#include "collector/runtime/runtime.h"

extern const struct runtime hotspot_runtime;
