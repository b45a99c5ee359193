/* `pprofd attach --output FILE PID`: writes one CPU profile. */
#pragma once

#include "daemon/attach/session.h"

int attach_record(struct session *session, const struct web_module *module,
                  const struct settings *settings, struct reason *why);
