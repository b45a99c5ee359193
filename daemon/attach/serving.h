/* `pprofd attach PID`: serves the session's profiles until it is over. */
#pragma once

#include "daemon/attach/session.h"

int attach_serve(struct session *session, const struct web_module *module,
                 struct settings *settings, struct reason *why);
