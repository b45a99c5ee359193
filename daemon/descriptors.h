/* The descriptors that a pprofd process inherited. While it holds a pipe or socket that was meant
 * for the program, the other end cannot see the program close it. */
#pragma once

#include "collector/base/common.h"

/* Opens /dev/null, close-on-exec, for each of 0, 1 and 2 that is closed, so that no descriptor of
 * ours gets that number. */
void descriptors_reserve_standard(void);
/* Points 0 to `last` at /dev/null. */
void descriptors_release_standard(int last);
/* Closes those above 2 that are not close-on-exec, as all of our own are. */
void descriptors_close_inherited(void);
/* Closes those above 2, except the listed ones. */
void descriptors_close_others(const int *kept, size_t count);
