#pragma once

#include <linux/filter.h>
#include <stdbool.h>

/* What was changed for a filter, to be undone if the kernel refuses it. */
struct seccomp_change {
    bool strict;
    bool harmless;
    bool binding;
    bool may_call; /* the earlier filters allow all that stopping and starting take */
    bool stopped;
    bool confined;
    bool confined_all;
    bool barred_signal;
};

/* The calling thread is about to install a filter, or with null to enter strict mode. */
struct seccomp_change seccomp_before_filter(const struct sock_fprog *filter, bool all_threads);
void seccomp_after_refusal(const struct seccomp_change *change);
/* Whether the host has installed a filter that forbids what profiling a child takes. */
bool seccomp_forbids_children(void);
