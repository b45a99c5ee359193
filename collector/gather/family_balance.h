/* Holds the whole family's profiles against the kernel's count of its CPU time.
 *
 * Each process's own balance allows for the samples that are still on their way, and over hundreds
 * of threads or processes that is much. So what they leave, their residues, is added up here, and
 * shown as [unsampled] in advance.
 *
 * The kernel adds a child's time, and its own children's, to the parent that reaps it. So the sum
 * of those totals, over the processes that are still there, is the time of all that have been
 * reaped. What their profiles lack of that is shown as [other children]. */
#pragma once

#include "collector/gather/cpu_fill.h"

struct gatherer;

/* Zeroed, it is closed. */
struct family_balance {
    bool open;
    int64_t checked_ns;
    int64_t accounted_ns; /* of the reaped total, what is in profiles or was owed to none */
    int64_t window_ns;    /* since when `least_surplus_ns` has held */
    int64_t least_surplus_ns;
    int64_t advanced_ns;
    int64_t recent_ns; /* the CPU time of about the last ten seconds */
};

/* Zero it, and add each process that has not been reaped. */
struct family_count {
    int64_t reaped_ns;
    int64_t residue_ns;
    int64_t largest_residue_ns;
    pid_t largest_pid;
};

/* `residue_ns` is the time that it has used and that is in no profile. It may be negative. */
void family_count_add(struct family_count *count, pid_t pid, int64_t residue_ns);

/* The reaped total so far is owed to no profile. */
void family_balance_open(struct family_balance *balance, int64_t reaped_ns);
/* For each CPU sample that a process gives. Takes off what has been shown in advance. */
void family_balance_take(struct family_balance *balance, struct sample *sample);
/* For an open balance, while CPU samples are wanted. */
void family_balance_check(struct gatherer *gatherer, const struct family_count *count);
/* Shows some time that was used since the last check. */
void family_balance_show(struct gatherer *gatherer, struct cpu_fill fill);
