#pragma once

#include "collector/base/common.h"

/* What a new thread is told by its creator. */
struct thread_start {
    void *(*routine)(void *);
    void *argument;
    size_t stack_size;
    bool mask_adopted; /* for these two, see struct host_thread */
    bool mask_differs;
};
