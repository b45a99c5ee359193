/* For ThreadSanitizer. Until its standard input ends, it forks while it has one thread, and starts
 * threads that allocate, lock, name themselves and compute. Given an argument, they also race. */
#include "tests/hosts/host.h"

#include <poll.h>
#include <sys/wait.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool races;
static long total;

NOINLINE void *sanitized_work(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    for (int i = 0; i < 2000; i++) {
        void *volatile const block = malloc(1000);
        spin(5);
        free(block);
        if (!races)
            pthread_mutex_lock(&lock);
        total++;
        if (!races)
            pthread_mutex_unlock(&lock);
    }
    return unused;
}

int main(int argc, char **argv)
{
    races = argc > 1 && argv[1];
    do {
        const pid_t child = fork();
        if (child == 0) {
            run_threads(3, sanitized_work);
            exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0, "status %#x", status);
    } while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 0);
    run_threads(3, sanitized_work);
    return ok();
}
