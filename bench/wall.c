/* `wall THREADS WAKING` starts that many threads, 16 frames deep. WAKING of them wake 20 times a
 * second, and the rest never. */
#include "bench/measure.h"

#include <poll.h>
#include <pthread.h>

NOINLINE static int descend(int depth, int timeout_ms)
{
    volatile int result = depth > 0 ? descend(depth - 1, timeout_ms) : poll(NULL, 0, timeout_ms);
    return result;
}

static void *idle(void *timeout_ms)
{
    while (descend(16, (int)(long)timeout_ms) == 0)
        continue;
    abort();
}

int main(int argc, char **argv)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    for (long i = 0; argc == 3 && i < strtol(argv[1], NULL, 10); i++) {
        pthread_t thread;
        const long timeout_ms = i < strtol(argv[2], NULL, 10) ? 50 : -1;
        if (pthread_create(&thread, &attributes, idle, (void *)timeout_ms) != 0)
            return 1;
    }
    (void)puts("ready");
    (void)fflush(stdout);
    wait_for_a_line();
    return 0;
}
