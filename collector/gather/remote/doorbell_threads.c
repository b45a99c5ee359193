#include "collector/gather/remote/doorbell_threads.h"

#include "collector/channel/doorbell.h"
#include "collector/gather/remote/side_thread.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

enum { START_PAUSE_US = 100, START_PAUSES_MAX = 10000 };

struct waiter {
    const uint32_t *doorbell;
    enum doorbell_word word;
    int ring_fd;
    pthread_t thread;
};

static struct waiter waiters[DOORBELL_WORDS];

static void *wait_for_ever(void *context)
{
    const struct waiter *const waiter = context;
    for (;;) {
        doorbell_wait(waiter->doorbell, waiter->word);
        if (waiter->word == DOORBELL_RING)
            eventfd_write(waiter->ring_fd, 1);
    }
    return NULL;
}

int doorbell_threads_start(int library, const struct family_key *key)
{
    const void *const page = mmap(NULL, DOORBELL_BYTES, PROT_READ, MAP_PRIVATE, library, 0);
    const int ring_fd = page == MAP_FAILED ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ring_fd < 0)
        return -errno;
    const uint32_t *const doorbell = doorbell_find(page, key);
    for (enum doorbell_word word = 0; word < DOORBELL_WORDS; word++) {
        waiters[word] = (struct waiter){doorbell, word, .ring_fd = ring_fd};
        const int error = side_thread_start(&waiters[word].thread, wait_for_ever, &waiters[word]);
        if (error < 0)
            return error;
    }
    /* Until then, a program that ended would not wait for its mappings to be read. */
    for (int i = 0; i < START_PAUSES_MAX && !doorbell_is_attended(doorbell); i++)
        usleep(START_PAUSE_US);
    return ring_fd;
}

/* An interrupted wait starts again at the address that it was given. */
void doorbell_threads_recall(void)
{
    for (enum doorbell_word word = 0; word < DOORBELL_WORDS; word++)
        if (!doorbell_has_waiter(waiters[word].doorbell, word))
            pthread_kill(waiters[word].thread, SIDE_THREAD_INTERRUPT);
}
