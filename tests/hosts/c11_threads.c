/* Works only on threads from thrd_create, which does not call pthread_create through the dynamic
 * linker. Each must return its result. */
#include "tests/hosts/host.h"

#include <threads.h>

NOINLINE int c11_threads_work(void *arg)
{
    spin(100000);
    return (int)(intptr_t)arg;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    for (intptr_t round = -3; running(); round++) {
        thrd_t thread;
        int result;
        CHECK(thrd_create(&thread, c11_threads_work, (void *)round) == thrd_success, "no thread");
        CHECK(thrd_join(thread, &result) == thrd_success && result == round, "wrong result");
    }
    return ok();
}
