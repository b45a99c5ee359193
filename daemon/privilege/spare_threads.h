/* Threads that make one system call at a time for others, and are left behind if it hangs. They
 * touch none of the caller's memory. */
#pragma once

#include "collector/base/common.h"

enum { SPARE_BYTES_MAX = 256 << 10 };

struct spare_call {
    /* Returns as a system call does. `bytes` holds a copy of the input, and takes the output, whose
     * size is the result. */
    long (*run)(const int64_t *arguments, void *bytes);
    int64_t arguments[3];
    uint64_t object; /* what it waits for: while one call on that hangs, others fail at once */
    const void *input;
    size_t input_size;
    void *output;
    bool opens;    /* the result is a descriptor */
    bool releases; /* it is made even while another hangs */
};

/* The call's result, or -1 with ETIMEDOUT. */
long spare_threads_call(const struct spare_call *call);
