/* pprofd attach. */
#pragma once

#include "daemon/command.h"

/* Returns the exit status. */
int gather_attached(struct invocation *invocation);
