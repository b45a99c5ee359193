/* CPU time that the kernel has counted and no sample has covered, on its way into the profiles. */
#pragma once

#include "collector/gather/sample.h"

struct cpu_fill {
    pid_t pid;          /* or 0 */
    enum marker marker; /* the leaf */
    const char *reason; /* a frame to put above that, or null */
    /* Or else the name of a process that gives no samples at all, for that frame and the thread. */
    const char *unprofiled;
    int64_t period_ns;
    int64_t periods;
    int64_t since_ns;
    int64_t until_ns;
};

/* Spreads it evenly over its time, so that each open window gets its part. */
void cpu_fill_spread(const struct cpu_fill *fill, void (*add)(void *context, struct sample *sample),
                     void *context);

/* A thread may yet account for time that was filled in, by a late sample or at its end. This takes
 * such time off a sample's weight, and off `*filled_ns`, so that it is not shown twice. */
void cpu_fill_cancel(int64_t *filled_ns, struct sample *sample);
