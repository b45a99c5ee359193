/* Hearing of threads as they start and end. */
#pragma once

#include "collector/capture/preload/state.h"

/* Arranges to hear of the calling thread's end. */
void threads_count_self(void);
/* The host has given a thread a name. */
void threads_renamed(pthread_t thread, const char *name);
/* Gives a slot to the calling thread, which the C library started behind our back. */
void threads_enrol_self(bool from_birth);
/* See struct agent_host. */
int threads_create_own(pthread_t *thread, size_t stack_size, void *(*routine)(void *),
                       void *argument);
