/* Whether the kernel has what supervising needs. Linux has, but gVisor and strict seccomp filters
 * may not. Without this check, the program would run with no samples and no reason given. */
#pragma once

#include "collector/base/common.h"

int kernel_check(struct reason *why);
