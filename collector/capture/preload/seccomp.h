#pragma once

#include <linux/filter.h>
#include <stdbool.h>

/* What was changed for a filter, to be undone if the kernel refuses it. */
struct seccomp_change {
    bool for_all_threads;
    bool for_other_process;
    bool stopped;
    bool confined;
    bool deafened;
};

/* The calling thread is about to install a filter, or with null to enter strict mode. */
struct seccomp_change seccomp_before_filter(const struct sock_fprog *filter, bool all_threads);
void seccomp_after_refusal(const struct seccomp_change *change);
/* Whether a program that the calling thread starts would inherit a filter that the host installed.
 */
bool seccomp_may_bind_children(void);
