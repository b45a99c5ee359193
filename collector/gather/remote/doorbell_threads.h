/* The gatherer's two threads that wait on the family's doorbell; see channel/doorbell.h. They last
 * as long as the process. */
#pragma once

#include "collector/channel/family_key.h"

/* `library` is libpprofd.so, open for reading. Returns an eventfd that becomes readable at each
 * ring, or a negative errno. */
int doorbell_threads_start(int library, const struct family_key *key);
/* Anyone who can read the library can move the threads to another futex. This brings them back. */
void doorbell_threads_recall(void);
