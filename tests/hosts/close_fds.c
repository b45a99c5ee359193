/* Closes every descriptor above 2 and fills those numbers with its own files,
 * again and again. Nothing else may take a number, or read, write or close a
 * file, up to and including the time the process spends in exit(). */
#include "tests/hosts/host.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { OFFSET = 4 };
static const char text[] = "private contents";
static int end_fd;

static void reopen_all(void)
{
    if (syscall(SYS_close_range, 3, ~0u, 0) != 0)
        for (int fd = 3; fd < end_fd; fd++)
            close(fd);
    for (int fd = 3; fd < end_fd; fd++) {
        int got = memfd_create("file", 0);
        CHECK(got == fd, "opened descriptor %d, but the lowest free is %d", got, fd);
        CHECK(write(fd, text, sizeof text) == sizeof text, "write to %d: %m", fd);
        lseek(fd, OFFSET, SEEK_SET);
    }
}

static void check_all(const char *when)
{
    for (int fd = 3; fd < end_fd; fd++) {
        char found[2 * sizeof text];
        ssize_t size = pread(fd, found, sizeof found, 0);
        CHECK(size >= 0, "descriptor %d was closed or replaced %s", fd, when);
        CHECK(size == sizeof text && memcmp(found, text, size) == 0,
              "descriptor %d was written to %s", fd, when);
        CHECK(lseek(fd, 0, SEEK_CUR) == OFFSET, "descriptor %d was read %s", fd, when);
    }
}

static void last_of_all(int status, void *arg)
{
    (void)arg;
    check_all("during exit");
    if (status == 0)
        ok();
}

#ifdef __GLIBC__
/* Registered before any library is initialised, so it runs after their cleanup. */
static void first_of_all(void)
{
    on_exit(last_of_all, NULL);
}
__attribute__((section(".preinit_array"), used)) static void (*const preinit)(void) = first_of_all;
#else
/* musl lets a program run nothing later than this. */
__attribute__((destructor)) static void at_the_end(void)
{
    last_of_all(0, NULL);
}
#endif

NOINLINE void close_fds_work(void)
{
    spin(200000);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    end_fd = limit.rlim_cur < 1116 ? limit.rlim_cur - 16 : 1100;
    do {
        reopen_all();
        close_fds_work();
        check_all("while running");
    } while (running());
    return 0;
}
