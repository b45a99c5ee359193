#include "daemon/filter_trial.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* The child sends no signal at its end, which the program could find pending, and dumps no core. */
bool filter_kills_for_reading(void)
{
    const pid_t child = prctl(PR_GET_SECCOMP) > 0 ? (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0) : -1;
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        syscall(SYS_process_vm_readv, 0, 0, 0, 0, 0, 0);
        _exit(0);
    }
    int status;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) == child &&
           WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS;
}
