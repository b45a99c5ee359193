/* When root, enters an empty chroot and becomes nobody while a thread burns CPU.
 * Each step must succeed, and no thread of the process may remain root. */
#include "tests/hosts/host.h"

#include <dirent.h>
#include <grp.h>

enum { NOBODY = 65534 };

NOINLINE void *drop_privileges_work(void *arg)
{
    while (running())
        spin(1000);
    return arg;
}

static void check_every_thread(DIR *tasks)
{
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], status[4096] = "";
        snprintf(path, sizeof path, "%s/status", task->d_name);
        int fd = openat(dirfd(tasks), path, O_RDONLY);
        if (fd < 0)
            continue;
        if (read(fd, status, sizeof status - 1) > 0)
            CHECK(strstr(status, "Uid:\t65534\t65534\t65534"), "thread %s kept its privileges",
                  task->d_name);
        close(fd);
    }
}

static void drop(void)
{
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks, "cannot list threads: %m");
    char jail[] = "/tmp/empty.XXXXXX";
    CHECK(mkdtemp(jail) && chdir(jail) == 0 && rmdir(jail) == 0, "%s: %m", jail);
    if (chroot(".") != 0) {
        CHECK(errno == EPERM, "chroot: %m");
        puts("skipped chroot: not permitted");
    }
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0, "setgid: %m");
    CHECK(setuid(NOBODY) == 0, "setuid: %m");
    check_every_thread(tasks);
    closedir(tasks);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    pthread_t early = spawn(drop_privileges_work, NULL);
    spin(20000);
    if (geteuid() == 0)
        drop();
    else
        puts("skipped chroot and setuid: not root");
    join(spawn(drop_privileges_work, NULL));
    join(early);
    return ok();
}
