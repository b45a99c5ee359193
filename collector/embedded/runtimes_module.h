/* The table through which libpprofd.so hands the agent what a runtime has registered. */
#pragma once

#include "collector/base/code_notice.h"
#include "collector/base/ring.h"

struct pprofd_tracer;

enum { HOST_TRACERS_MAX = 7 };

/* What these are given lasts as long as the process. Any thread may call them. */
struct runtimes_module {
    void (*add_tracer)(const struct pprofd_tracer *prepared);
    /* A ring of struct code_notice, of which the collector becomes the consumer. */
    void (*follow_code)(struct ring *notices);
};

#define RUNTIMES_MODULE_SYMBOL "pprofd_runtimes_module"
