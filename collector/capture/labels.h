/* Putting a thread's labels where the gatherer can read them. */
#pragma once

#include "collector/capture/registry.h"

/* The thread's samples carry the set from now on. Takes no lock and allocates nothing. */
void labels_carry(struct thread *thread, struct label_sets *sets, uint32_t set);
