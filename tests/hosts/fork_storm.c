/* Three threads fork at once; the children allocate, compute and _exit. Each
 * must end with its own status, and the process must have no other children. */
#include "tests/hosts/host.h"

#include <sys/wait.h>

NOINLINE void fork_storm_work(long micros)
{
    void *volatile block = malloc(4096);
    CHECK(block, "out of memory");
    spin(micros);
    free(block);
}

static void *body(void *arg)
{
    for (int round = 0; running(); round++) {
        fork_storm_work(500);
        pid_t child = fork();
        CHECK(child >= 0, "fork: %m");
        int code = 2 + round % 100, status;
        if (child == 0) {
            fork_storm_work(round % 32 ? 10 : 10000);
            _exit(code);
        }
        CHECK(waitpid(child, &status, 0) == child, "waitpid: %m");
        CHECK(status == W_EXITCODE(code, 0), "child ended with status %#x", status);
    }
    return arg;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    run_threads(3, body);
    CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD, "unknown child");
    return ok();
}
