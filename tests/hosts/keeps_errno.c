/* Computes with known values in errno, in the floating-point state and below the stack pointer.
 * None of them may change. */
#include "tests/hosts/host.h"

#include <fenv.h>

/* A leaf, so that its array lies in the red zone where there is one. */
NOINLINE bool keeps_errno_work(int value)
{
    volatile int kept[24];
    for (int i = 0; i < COUNT(kept); i++)
        kept[i] = value + i;
    double sum = 0;
    for (int i = 0; i < 1000000; i++)
        sum += value;
    for (int i = 0; i < COUNT(kept); i++)
        if (kept[i] != value + i)
            return false;
    return sum == 1e6 * value;
}

static void *body(void *arg)
{
    fesetround(FE_UPWARD);
    for (int value = 1000; running(); value++) {
        *(volatile int *)&errno = value;
        CHECK(keeps_errno_work(value), "registers or the red zone were overwritten");
        CHECK(*(volatile int *)&errno == value, "errno became %d", errno);
        CHECK(fegetround() == FE_UPWARD, "the rounding mode changed");
    }
    return arg;
}

int main(int argc, char **argv)
{
    CHECK(errno == 0, "errno is %d at the start of main", errno);
    start(argc, argv);
    run_threads(2, body);
    return ok();
}
