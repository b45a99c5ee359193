/* Deadlines for naming, which another thread can bring forward. */
#pragma once

#include "collector/base/common.h"

/* While it is set, every deadline in the process has passed. Any thread may call it. */
void deadline_set_hurry(bool is_set);
bool deadline_is_hurried(void);
/* On the monotonic clock. */
bool deadline_has_passed(int64_t deadline_ns);
