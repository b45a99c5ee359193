/* The roots of attached processes, where the symbolizer looks for debug files too. */
#pragma once

#include "collector/base/lock.h"
#include "collector/gather/remote/remotes.h"

struct roots {
    struct remotes *remotes;
    struct lock *lock; /* over those, and over `last` */
    /* The last that was seen and is not ours, or -1. It serves for processes that have ended. */
    int last;
};

/* Once the first process has been added, and before any thread looks up a name. The roots must last
 * as long as this process. */
void roots_open(struct roots *roots, struct remotes *remotes, struct lock *lock);
