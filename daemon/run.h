/* pprofd run. */
#pragma once

#include "daemon/command.h"

/* Becomes the program. Returns, with an exit status, only if that fails. */
int run_program(struct invocation *invocation);
