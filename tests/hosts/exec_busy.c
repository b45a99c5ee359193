/* Runs /bin/true by fork (burning CPU before the exec), vfork, posix_spawn and
 * system, with its own and with an empty environment. Every child must exit 0. */
#include "tests/hosts/host.h"

#include <spawn.h>
#include <sys/wait.h>

static char *const command[] = {"/bin/true", NULL};
static char *const empty[] = {NULL};

NOINLINE void exec_busy_work(void)
{
    spin(10000);
}

static int status_of(pid_t child)
{
    int status;
    CHECK(child > 0, "cannot start a child: %m");
    CHECK(waitpid(child, &status, 0) == child, "waitpid: %m");
    return status;
}

static int by_fork(char *const *env)
{
    pid_t child = fork();
    if (child != 0)
        return status_of(child);
    exec_busy_work();
    execve(command[0], command, env);
    _exit(127);
}

NOINLINE static int by_vfork(char *const *env)
{
    pid_t child = vfork();
    if (child != 0)
        return status_of(child);
    execve(command[0], command, env);
    _exit(127);
}

static int by_spawn(char *const *env)
{
    pid_t child = -1;
    errno = posix_spawn(&child, command[0], NULL, NULL, command, env);
    return status_of(child);
}

static void *body(void *arg)
{
    for (int round = 0; running(); round++) {
        char *const *env = round % 2 ? empty : environ;
        int status;
        exec_busy_work();
        CHECK((status = by_fork(env)) == 0, "fork: status %#x", status);
        CHECK((status = by_vfork(env)) == 0, "vfork: status %#x", status);
        CHECK((status = by_spawn(env)) == 0, "posix_spawn: status %#x", status);
        CHECK((status = system(command[0])) == 0, "system: status %#x", status);
    }
    return arg;
}

int main(int argc, char **argv)
{
    start(argc, argv);
    run_threads(2, body);
    return ok();
}
