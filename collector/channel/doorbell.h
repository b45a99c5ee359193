/* How a process wakes a gatherer in another, with no descriptor, signal or permission.
 *
 * A futex in a mapped file is the same futex in every process that maps the file, and they all map
 * libpprofd.so. The family's key chooses two words of its first page, which nobody writes. One of
 * the gatherer's threads waits on the first, and is woken. Another waits on the second and never
 * is, so that a process can tell whether the gatherer is there: one that is stopped or dead waits
 * on nothing. Families that choose the same words only wake each other for nothing. */
#pragma once

#include "collector/channel/family_key.h"

enum { DOORBELL_BYTES = 4096 };
enum doorbell_word { DOORBELL_RING, DOORBELL_PRESENCE, DOORBELL_WORDS };

/* `page` is a mapping of the library's first DOORBELL_BYTES. */
const uint32_t *doorbell_find(const void *page, const struct family_key *key);

/* These two keep errno, and are safe in a signal handler. A ring is lost if the gatherer's thread
 * is between two waits, so a caller that waits for an answer rings again. */
void doorbell_ring(const uint32_t *doorbell);
bool doorbell_is_attended(const uint32_t *doorbell);

bool doorbell_has_waiter(const uint32_t *doorbell, enum doorbell_word word);
/* Returns when it is woken, or for no reason. */
void doorbell_wait(const uint32_t *doorbell, enum doorbell_word word);
