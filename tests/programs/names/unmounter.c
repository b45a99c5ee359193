/* Unmounts a file system on which another thread has a file open. That thread closes it once this
 * one sleeps, which it does only between two tries. */
#include "tests/hosts/host.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static bool main_thread_is_pausing(void)
{
    char path[64];
    long call = -1;
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", getpid());
    FILE *const file = fopen(path, "re");
    const bool read = fscanf(file, "%ld", &call) == 1;
    fclose(file);
    return read && call == SYS_nanosleep;
}

static _Atomic bool watching;

static void *hold(void *fd)
{
    watching = true;
    while (!main_thread_is_pausing())
        continue;
    close((int)(intptr_t)fd);
    return NULL;
}

int main(void)
{
    CHECK(mkdir("mounted", 0700) == 0 && mount("none", "mounted", "tmpfs", 0, NULL) == 0, "%m");
    spawn(hold, (void *)(intptr_t)open("mounted/file", O_RDONLY | O_CREAT, 0600));
    while (!watching)
        continue;
    CHECK(umount("mounted") == 0, "umount: %m");
    puts("unmounted");
    return 0;
}
