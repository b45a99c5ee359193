/* Foresees whether a program will be able to load the embedded profiler. */
#pragma once

#include "collector/base/common.h"

/* Loads the private modules and their libraries into this process, as the program would. For a
 * process that is about to exec, since they cannot be unloaded. */
int module_check(struct reason *why);
