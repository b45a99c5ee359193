/* Hearing of threads as they start and end. */
#pragma once

#include "collector/capture/preload/state.h"

/* Arranges to hear of the calling thread's end. */
void threads_count_self(void);
/* See struct agent_host. */
int threads_create_own(pthread_t *thread, size_t stack_size, void *(*routine)(void *));
