/* `starter WAY PROGRAM [ARGUMENT]` starts a program in one of the C library's ways, and exits with
 * its status. Before that it may change its root to $ROOT, or its user to $USER_ID, or forbid
 * the system call that $FORBID names. */
#include "tests/hosts/host.h"

#include <libgen.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <wordexp.h>

#ifndef __GLIBC__
#define execveat(...) syscall(SYS_execveat, __VA_ARGS__)
#endif

#define IS(name) (strcmp(way, name) == 0)

static void exec_by(const char *way, char **command)
{
    char *const path = command[0], *const name = basename(strdupa(path));
    if (IS("execve"))
        execve(path, command, environ);
    else if (IS("execl"))
        execl(path, path, command[1], NULL);
    else if (IS("execvp"))
        execvp(name, command);
    else if (IS("fexecve"))
        fexecve(open(path, O_RDONLY), command, environ);
    else if (IS("fexecve_path"))
        fexecve(open(path, O_PATH), command, environ);
    else if (IS("execveat"))
        execveat(open(dirname(strdupa(path)), O_PATH), name, command, environ, 0);
    else if (IS("syscall"))
        syscall(SYS_execve, path, command, environ);
    CHECK(false, "%s: %m", way);
}

/* From the root, one relative step at a time; or by a descriptor. */
static int spawn_elsewhere(pid_t *child, char **command, bool by_descriptor)
{
    char *const directory = dirname(strdupa(command[0]));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (by_descriptor) {
        posix_spawn_file_actions_addfchdir_np(&actions, open(directory, O_PATH));
    } else {
        posix_spawn_file_actions_addchdir_np(&actions, "/");
        posix_spawn_file_actions_addchdir_np(&actions, directory + 1);
    }
    const int error =
        posix_spawn(child, basename(strdupa(command[0])), &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static int spawn_by(const char *way, char **command)
{
    char *const path = command[0], *const name = basename(strdupa(path));
    pid_t child = 0;
    if (IS("posix_spawn"))
        errno = posix_spawn(&child, path, NULL, NULL, command, environ);
    else if (IS("posix_spawnp"))
        errno = posix_spawnp(&child, name, NULL, NULL, command, environ);
    else if (IS("chdir_action") || IS("fchdir_action"))
        errno = spawn_elsewhere(&child, command, IS("fchdir_action"));
    else if (IS("vfork") && (child = vfork()) == 0)
        _exit(execv(path, command));
    else if (!IS("vfork") && (child = fork()) == 0)
        exec_by(way, command);
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child, "%s: %m", way);
    return status;
}

static int start_by(const char *way, char **command)
{
    if (IS("system"))
        return system(command[0]);
    if (IS("popen"))
        return pclose(popen(command[0], "w"));
    if (!IS("wordexp"))
        return spawn_by(way, command);
    char text[512];
    wordexp_t words;
    snprintf(text, sizeof text, "$(%s)", command[0]);
    CHECK(wordexp(text, &words, WRDE_SHOWERR) == 0 && words.we_wordc == 1, "wordexp");
    puts(words.we_wordv[0]);
    wordfree(&words);
    return 0;
}

static void forbid(unsigned number)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const struct sock_fprog filter = {COUNT(rules), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0,
          "seccomp: %m");
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3, "usage: starter WAY PROGRAM [ARGUMENT]");
    if (getenv("ROOT"))
        CHECK(chroot(getenv("ROOT")) == 0 && chdir("/") == 0, "chroot: %m");
    if (getenv("USER_ID"))
        CHECK(setuid((uid_t)atoi(getenv("USER_ID"))) == 0, "setuid: %m");
    const char *const forbidden = getenv("FORBID");
    if (forbidden)
        forbid(strcmp(forbidden, "openat") == 0         ? SYS_openat
               : strcmp(forbidden, "timer_create") == 0 ? SYS_timer_create
                                                        : SYS_process_vm_readv);
    const int status = start_by(argv[1], argv + 2);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
