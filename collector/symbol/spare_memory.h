/* How much more memory this process can take before it meets a limit: RLIMIT_AS, RLIMIT_DATA, that
 * of its cgroup or of one above, in either version, or the machine's memory. */
#pragma once

#include "collector/base/common.h"

struct memory_gauge {
    int proc;              /* /proc, or -1; the caller's to close */
    uint64_t cgroup_limit; /* the lowest, as last seen, for after a chroot; 0 for none */
};

/* Looks at the cgroup while it is sure to be in sight. */
struct memory_gauge memory_gauge_make(int proc);
/* UINT64_MAX if there is no limit to be seen. */
uint64_t memory_gauge_spare(struct memory_gauge *gauge);
