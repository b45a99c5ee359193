#include "collector/channel/doorbell.h"

#include "collector/base/raw_syscall.h"

#include <limits.h>
#include <linux/futex.h>

const uint32_t *doorbell_find(const void *page, const struct family_key *key)
{
    enum { PLACES = DOORBELL_BYTES / sizeof(uint32_t) / DOORBELL_WORDS };
    return (const uint32_t *)page + key->name % PLACES * DOORBELL_WORDS;
}

void doorbell_ring(const uint32_t *doorbell)
{
    RAW_SYSCALL(SYS_futex, doorbell + DOORBELL_RING, FUTEX_WAKE, INT_MAX);
}

/* Moving a waiter to the futex that it is on counts it without waking it. */
bool doorbell_has_waiter(const uint32_t *doorbell, enum doorbell_word word)
{
    const uint32_t *const futex = doorbell + word;
    return RAW_SYSCALL(SYS_futex, futex, FUTEX_CMP_REQUEUE, 0, 1, futex, *futex) > 0;
}

bool doorbell_is_attended(const uint32_t *doorbell)
{
    return doorbell_has_waiter(doorbell, DOORBELL_PRESENCE);
}

void doorbell_wait(const uint32_t *doorbell, enum doorbell_word word)
{
    RAW_SYSCALL(SYS_futex, doorbell + word, FUTEX_WAIT, doorbell[word], NULL);
}
