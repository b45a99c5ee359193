/* Lets code that is written for a tracer's request read a process from the gatherer. */
#pragma once

#include "collector/base/proc.h"
#include "collector/base/public.h"

/* Of its request, only `read` and `read_many` are set. */
struct memory_reader {
    struct pprofd_trace trace;
    struct process_memory memory;
};

struct memory_reader memory_reader_make(struct process_memory memory);
