/* pprofd run. */
#pragma once

#include "daemon/command.h"

/* Becomes the program, or its supervisor. Returns an exit status, if it returns. */
int run_program(struct invocation *invocation);
/* execvp. If that fails, it says why and returns the exit status. */
int run_execute(const char *path, char *const *arguments);
