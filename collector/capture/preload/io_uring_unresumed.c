/* Runs in signal handlers. On both ARMs the result overwrites the first argument, so a call cannot
 * be repeated. */
#include "collector/capture/preload/io_uring.h"

const bool io_uring_can_resume = false;

bool io_uring_looks_interrupted(const ucontext_t *context)
{
    (void)context;
    return false;
}

void io_uring_resume(ucontext_t *context, int number)
{
    (void)context, (void)number;
}
