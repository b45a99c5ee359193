/* pprofd serve, and pprofd open for a store. */
#pragma once

#include "collector/base/settings.h"

/* Serves until SIGINT or SIGTERM: the store in that folder alone, or if it is null, the host's
 * services. */
int serve(struct settings *settings, const char *store, struct reason *why);
