/* A detached thread of a pprofd process, for one small job. */
#pragma once

#include <pthread.h>
#include <signal.h>

/* The one signal that it takes. It does nothing but interrupt a system call. */
enum { SIDE_THREAD_INTERRUPT = SIGURG };

int side_thread_start(pthread_t *thread, void *(*run)(void *context), void *context);
