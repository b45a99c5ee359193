/* Holds a POSIX lock on its own executable, which closing any descriptor of that file would drop,
 * and passes pipes to children. The lock must stay, and a closed pipe must reach its end. */
#include "tests/hosts/host.h"

#include <poll.h>
#include <sys/wait.h>

NOINLINE void file_locks_work(void)
{
    spin(20000);
}

static void check_from_child(int locked_fd, const int ends[2])
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = getppid(), .l_len = 1};
    CHECK(fcntl(locked_fd, F_GETLK, &lock) == 0 && lock.l_pid == getppid(), "the lock is gone");
    file_locks_work();
    close(ends[1]);
    CHECK(poll(&(struct pollfd){.fd = ends[0]}, 1, 20000) == 1, "the pipe is held open");
    _exit(0);
}

int main(int argc, char **argv)
{
    start(argc, argv);
    int fd = open("/proc/self/exe", O_RDONLY);
    struct flock lock = {.l_type = F_RDLCK, .l_start = getpid(), .l_len = 1};
    CHECK(fcntl(fd, F_SETLK, &lock) == 0, "cannot lock: %m");
    while (running()) {
        int ends[2], status;
        CHECK(pipe(ends) == 0, "pipe: %m");
        pid_t child = fork();
        if (child == 0)
            check_from_child(fd, ends);
        file_locks_work();
        close(ends[0]);
        close(ends[1]);
        CHECK(waitpid(child, &status, 0) == child && status == 0, "the child failed");
    }
    return ok();
}
