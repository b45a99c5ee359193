/* Its children ask to be traced, as a debugger's do, and work. None may stop for a signal, neither
 * before exec nor after. */
#include "tests/hosts/host.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

NOINLINE void traced_work(void)
{
    spin(20000);
}

static void trace_child(const char *program, bool shares_memory)
{
    // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): as gdb does.
    const pid_t child = shares_memory ? vfork() : fork();
    if (child == 0) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Vfork): likewise.
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
            _exit(0);
        if (!shares_memory)
            traced_work();
        execl(program, program, "child", NULL);
        _exit(1);
    }
    int status;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        CHECK(WSTOPSIG(status) == SIGTRAP, "it stopped for signal %d", WSTOPSIG(status));
        ptrace(PTRACE_CONT, child, NULL, NULL);
    }
    CHECK(status == 0, "status %#x", status);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "child") == 0) {
        traced_work();
        return 0;
    }
    start(argc, argv);
    for (int round = 0; running(); round++) {
        trace_child(argv[0], round % 2);
        traced_work();
    }
    return ok();
}
