/* Finds the rest of the installation from the running program, so that a prefix can move. */
#pragma once

#include "collector/base/common.h"

#include <limits.h>

/* The absolute path of a readable file, which is given relative to the library directory. */
int installation_find(const char *name, char path[PATH_MAX], struct reason *why);
