/* A thread's context, its innermost frames and their environments are mostly about where they were
 * at its last sample, so one system call can fetch them all. Safe in a signal handler. */
#pragma once

#include "collector/runtime/ruby/ruby.h"

enum { RUBY_PREFETCH_RANGES = 4, RUBY_PREFETCH_WORDS = 1056 };

struct ruby_prefetch {
    size_t count;
    struct pprofd_range ranges[RUBY_PREFETCH_RANGES];
    uint64_t words[RUBY_PREFETCH_WORDS];
};

/* Fetches nothing unless the thread is tracing itself. */
void ruby_prefetch(const struct ruby *ruby, struct pprofd_trace *trace,
                   struct ruby_prefetch *prefetch);
/* For the thread's next sample. `value` is the top of its stack of values. */
void ruby_prefetch_remember(const struct ruby *ruby, const struct pprofd_trace *trace,
                            const struct ruby_context *context, uint64_t value);

/* Null unless all those whole words were fetched. `prefetch` may be null. */
const uint64_t *ruby_prefetched(const struct ruby_prefetch *prefetch, uint64_t address,
                                size_t size);
/* The same, as a copy. */
bool ruby_copy_prefetched(const struct ruby_prefetch *prefetch, uint64_t address, void *bytes,
                          size_t size);
