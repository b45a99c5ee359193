/* pprofd serve. */
#pragma once

#include "collector/base/settings.h"

/* Serves until SIGINT or SIGTERM. */
int serve(struct settings *settings, struct reason *why);
