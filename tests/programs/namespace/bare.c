/* Starts a thread and a child, using nothing of the C library but what the profiler wraps. The
 * child executes this program again, and works until its input ends. */
#include <poll.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((noipa)) static void child_work(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}

static void *do_nothing(void *unused)
{
    return unused;
}

int main(int count, char **arguments)
{
    if (count > 1) {
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        while (syscall(SYS_ppoll, &input, 1, &(struct timespec){0}, NULL, 0) == 0)
            child_work();
        return 0;
    }
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL) != 0 || pthread_join(thread, NULL) != 0)
        return 1;
    if (fork() == 0) {
        execl(arguments[0], arguments[0], "child", NULL);
        _exit(1);
    }
    int status = -1;
    syscall(SYS_wait4, -1, &status, 0, NULL);
    return status != 0;
}
