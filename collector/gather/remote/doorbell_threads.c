#include "collector/gather/remote/doorbell_threads.h"

#include "collector/base/buffer.h"
#include "collector/channel/doorbell.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

enum { STACK_BYTES = 256 << 10, START_PAUSE_US = 100, START_PAUSES_MAX = 10000 };

struct waiter {
    const uint32_t *doorbell;
    enum doorbell_word word;
    int ring_fd;
};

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

static int start_waiter(struct waiter *waiter)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setsigmask_np(&attributes, &all);
    const int error = pthread_create(&thread, &attributes, wait_for_ever, waiter);
    pthread_attr_destroy(&attributes);
    return -error;
}

int doorbell_threads_start(int library, const struct family_key *key)
{
    const void *const page = mmap(NULL, DOORBELL_BYTES, PROT_READ, MAP_PRIVATE, library, 0);
    const int ring_fd = page == MAP_FAILED ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (ring_fd < 0)
        return -errno;
    const uint32_t *const doorbell = doorbell_find(page, key);
    struct waiter *const waiters = pages_allocate(DOORBELL_WORDS * sizeof *waiters);
    if (!waiters)
        return -ENOMEM;
    for (enum doorbell_word word = 0; word < DOORBELL_WORDS; word++) {
        waiters[word] = (struct waiter){doorbell, word, ring_fd};
        const int error = start_waiter(&waiters[word]);
        if (error < 0)
            return error;
    }
    /* Until then, a program that ended would not wait for its mappings to be read. */
    for (int i = 0; i < START_PAUSES_MAX && !doorbell_is_attended(doorbell); i++)
        usleep(START_PAUSE_US);
    return ring_fd;
}
