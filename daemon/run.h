/* pprofd run. */
#pragma once

#include "daemon/command.h"

typedef int module_checker(struct reason *why);

/* Becomes the program, or its supervisor. Returns an exit status, if it returns. `check_modules` is
 * module_check, or null if there is no embedded profiler, so that every run is supervised. */
int run_program(struct invocation *invocation, module_checker *check_modules);
/* execvp. If that fails, it says why and returns the exit status. */
int run_execute(const char *path, char *const *arguments);
