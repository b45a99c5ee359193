/* Forks, executes, daemonizes and changes user, on command. */
#include "tests/programs/commands.h"

#include <grp.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

enum { NOBODY = 65534 };

static char *program;

/* A light load, for processes that stay. */
NOINLINE static void *steady_work(void *arg)
{
    for (;;) {
        burn(0.01);
        usleep(20000);
    }
    return arg;
}

NOINLINE static void brief_work(long milliseconds)
{
    dprintf(STDOUT_FILENO, "used %d %f\n", getpid(), burn((double)milliseconds / 1000));
}

/* A child stays, if given no time, or else uses that much CPU and is waited for. */
static void be_child(long milliseconds)
{
    if (milliseconds == 0)
        steady_work(NULL);
    brief_work(milliseconds);
}

static long be_parent(pid_t child, long milliseconds)
{
    CHECK(child > 0, "cannot start a child: %m");
    int status = 0;
    CHECK(milliseconds == 0 || waitpid(child, &status, 0) == child, "waitpid: %m");
    CHECK(status == 0, "the child ended with status %#x", status);
    return child;
}

static long fork_child(long milliseconds, void (*leave)(int))
{
    const pid_t child = fork();
    if (child == 0) {
        be_child(milliseconds);
        leave(0);
    }
    return be_parent(child, milliseconds);
}

static long forked(long milliseconds)
{
    return fork_child(milliseconds, exit);
}

static long forked_without_cleanup(long milliseconds)
{
    return fork_child(milliseconds, _exit);
}

static long executed(long milliseconds)
{
    char argument[32];
    snprintf(argument, sizeof argument, "%ld", milliseconds);
    const pid_t child = fork();
    if (child == 0) {
        execl(program, program, argument, NULL);
        _exit(127);
    }
    return be_parent(child, milliseconds);
}

static long spawned(long milliseconds)
{
    char argument[32];
    snprintf(argument, sizeof argument, "%ld", milliseconds);
    pid_t child = -1;
    errno = posix_spawn(&child, program, NULL, NULL, (char *[]){program, argument, NULL}, environ);
    return be_parent(child, milliseconds);
}

static long work(NO_ARGUMENT)
{
    pthread_detach(spawn(steady_work, NULL));
    return 0;
}

static long daemonize(NO_ARGUMENT)
{
    CHECK(daemon(false, true) == 0, "daemon: %m");
    if (fork() != 0)
        exit(0);
    umask(0);
    closefrom(3);
    return 0;
}

static long change_user(NO_ARGUMENT)
{
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0, "setuid: %m");
    return 0;
}

/* A child that stays, as another user. */
static long unprivileged(NO_ARGUMENT)
{
    const pid_t child = fork();
    if (child == 0)
        be_child(change_user(0));
    return be_parent(child, 0);
}

/* A child that stops before the profiler has looked at it. */
static long forked_and_stopped(NO_ARGUMENT)
{
    const pid_t child = fork();
    if (child == 0)
        be_child(raise(SIGSTOP));
    CHECK(waitpid(child, NULL, WUNTRACED) == child, "waitpid: %m");
    return child;
}

/* Children that stay, in the empty folder ./jail. */
static void enter_jail(void)
{
    CHECK(chroot("jail") == 0 && chdir("/") == 0, "chroot: %m");
    change_user(0);
    steady_work(NULL);
}

static long forked_into_jail(NO_ARGUMENT)
{
    const pid_t child = fork();
    if (child == 0)
        enter_jail();
    return be_parent(child, 0);
}

static long pivoted_into_jail(NO_ARGUMENT)
{
    const pid_t child = fork();
    if (child != 0)
        return be_parent(child, 0);
    CHECK(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
              mount("jail", "jail", NULL, MS_BIND, NULL) == 0 && chdir("jail") == 0 &&
              syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0,
          "pivot_root: %m");
    change_user(0);
    return (long)steady_work(NULL);
}

static long executed_into_jail(NO_ARGUMENT)
{
    pid_t child = -1;
    errno = posix_spawn(&child, program, NULL, NULL, (char *[]){program, "jail", NULL}, environ);
    return be_parent(child, 0);
}

/* Floods any datagram socket that appears under the lowest free number of our own table. */
static void send_strays(int sender, int fd)
{
    for (;;) {
        struct sockaddr_un address;
        socklen_t size = sizeof address;
        if (getsockname(fd, (struct sockaddr *)&address, &size) == 0 && size > sizeof(sa_family_t))
            sendto(sender, "a stray datagram", 16, 0, (struct sockaddr *)&address, size);
    }
}

/* Makes a call for which the profiler's threads must end and start again. */
static long unshare_among_strays(long times)
{
    const int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0), next = dup(sender);
    close(next);
    const pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child == 0)
        send_strays(sender, next);
    for (long i = 0; i < times; i++)
        CHECK(unshare(CLONE_THREAD) == 0, "unshare: %m");
    CHECK(child > 0 && kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child, "child: %m");
    return 0;
}

static long try_unshare(NO_ARGUMENT)
{
    return unshare(CLONE_THREAD);
}

static long execute_self(NO_ARGUMENT)
{
    execl(program, program, "again", NULL);
    fail(__FILE__, __LINE__, "exec: %m");
}

static long leave(long status)
{
    report_done(status);
    exit(status);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"forked", forked},
        {"forked_without_cleanup", forked_without_cleanup},
        {"executed", executed},
        {"spawned", spawned},
        {"unprivileged", unprivileged},
        {"forked_and_stopped", forked_and_stopped},
        {"forked_into_jail", forked_into_jail},
        {"pivoted_into_jail", pivoted_into_jail},
        {"executed_into_jail", executed_into_jail},
        {"unshare_among_strays", unshare_among_strays},
        {"try_unshare", try_unshare},
        {"work", work},
        {"daemonize", daemonize},
        {"change_user", change_user},
        {"execute_self", execute_self},
        {"leave", leave},
    };
    program = argv[0];
    if (argc > 1 && strcmp(argv[1], "jail") == 0)
        enter_jail();
    if (argc > 1 && strcmp(argv[1], "again") != 0) {
        be_child(atol(argv[1]));
        return 0;
    }
    if (argc > 1)
        report_done(0);
    return obey(commands, COUNT(commands));
}
