/* Prints the CPU time of a label change, and of a save and restore, in nanoseconds. */
#include "bench/measure.h"

#include <pprofd.h>

enum { CALLS = 1000000, ROUNDS = 9, ROUTES = 64 };

static char routes[ROUTES][32];

static int change(int call)
{
    return pprofd_label_set("route", routes[call % ROUTES]);
}

static int save_and_restore(int call)
{
    (void)call;
    return pprofd_labels_restore(pprofd_labels_save());
}

static double cost_ns(int (*operation)(int call))
{
    double costs[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        const double before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        for (int call = 0; call < CALLS; call++)
            if (operation(call) != 0)
                abort();
        costs[round] = (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) / CALLS;
    }
    return median(costs, ROUNDS);
}

int main(void)
{
    for (int i = 0; i < ROUTES; i++)
        (void)snprintf(routes[i], sizeof routes[i], "/api/v1/orders/%d", i);
    if (pprofd_label_set("tenant", "acme") != 0)
        return 1;
    printf("%.1f %.1f\n", cost_ns(change), cost_ns(save_and_restore));
    return 0;
}
