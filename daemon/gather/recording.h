/* `pprofd attach --output FILE PID`: writes one CPU profile. */
#pragma once

#include "daemon/gather/wakeups.h"

int attach_record(const struct wakeups *wakeups, const struct settings *settings,
                  struct reason *why);
