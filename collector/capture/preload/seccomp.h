#pragma once

#include <linux/filter.h>
#include <stdbool.h>

/* The calling thread is about to install a filter, or with null to enter strict mode. */
void seccomp_before_filter(const struct sock_fprog *filter, bool all_threads);
