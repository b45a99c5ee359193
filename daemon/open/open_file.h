/* `pprofd open FILE`. */
#pragma once

#include "collector/base/settings.h"

/* Serves a pprof file until SIGINT or SIGTERM. */
int open_file(struct settings *settings, const char *path, struct reason *why);
