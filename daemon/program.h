/* Finds the program that `pprofd run` is to start, and tells whether it will load the library. */
#pragma once

#include "collector/base/preload_form.h"

#include <limits.h>

/* Searches PATH as execvp does. -ENOENT means that there is no such program. */
int program_find(const char *name, char path[PATH_MAX], struct reason *why);
/* Fails if the dynamic linker would ignore LD_PRELOAD or choke on it, in which case the program
 * would run with no profiler. A script is judged by its interpreter. A file that cannot be read
 * or is of an unknown kind passes, and is left to the kernel. `with_threads` says that the library
 * will start threads, as it does unless it is supervised. A program that would run as it is gives
 * -ENOTSUP if it cannot load the library, and -ELIBBAD if it can but must not. */
int program_check(const char *path, bool with_threads, struct reason *why);
/* For the file that the kernel will load, which for `#!/usr/bin/env NAME` is env. */
enum preload_form program_supervised_form(const char *path, const char *library_directory);
