/* Changing the host's environment without setenv, which would move the array to the heap, where the
 * host's next setenv frees it from under main's `envp`. */
#pragma once

#include <stdbool.h>

/* Notes where the kernel put the environment. Once, from the constructor. */
void environment_remember(char **array);
/* For the constructor, when no other thread changes the environment. If there is no memory, the
 * environment stays as it was. */
void environment_set(const char *name, const char *value);
/* Only where the kernel put the old value, and if the new one fits. It makes no system call. */
bool environment_overwrite(const char *name, const char *value);
/* The entry "NAME=..." in an environment, which may be null; or null if there is none. */
char **environment_find(char *const environment[], const char *name);
