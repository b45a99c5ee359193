/* Starts a daemon (fork, setsid, fork, chdir, close everything) and adopts it as
 * a supervisor would. Parent and daemon both leave by exit(), which must work
 * in a forked child; the daemon starts a thread and must end with status 0. */
#include "tests/hosts/host.h"

#include <sys/prctl.h>
#include <sys/wait.h>

NOINLINE void *daemonize_work(void *arg)
{
    while (running())
        spin(1000);
    return arg;
}

static void become_daemon(unsigned give_up_after)
{
    alarm(give_up_after);
    CHECK(setsid() > 0, "setsid: %m");
    pid_t child = fork();
    CHECK(child >= 0, "fork: %m");
    if (child > 0)
        exit(0);
    alarm(give_up_after);
    CHECK(chdir("/") == 0, "chdir: %m");
    for (int fd = 0; fd < 4096; fd++)
        close(fd);
    for (int fd = 0; fd < 3; fd++)
        CHECK(open("/dev/null", O_RDWR) == fd, "descriptor %d was taken", fd);
}

int main(int argc, char **argv)
{
    double seconds = start(argc, argv);
    CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0, "prctl: %m");
    pid_t child = fork();
    CHECK(child >= 0, "fork: %m");
    if (child == 0) {
        become_daemon(seconds + 120);
        join(spawn(daemonize_work, NULL));
        exit(0);
    }
    daemonize_work(NULL);
    for (int i = 0; i < 2; i++) {
        int status;
        pid_t ended = wait(&status);
        CHECK(ended > 0, "wait: %m");
        CHECK(status == 0, "the %s ended with status %#x",
              ended == child ? "daemon's parent" : "daemon", status);
    }
    return ok();
}
