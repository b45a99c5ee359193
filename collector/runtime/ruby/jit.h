/* Where Ruby's JIT puts its code, and how to step out of that. */
#pragma once

#include "collector/runtime/ruby/objects.h"
#include "collector/unwind/unwinder.h"

/* Zeroed, it has none. */
struct ruby_jit {
    struct pprofd_range regions[2]; /* Ruby 3.1 has a second, for code that seldom runs */
};

/* `data` is Ruby's writable segment. It adds only regions that hold code: some that
 * `space` lists, or that at `sampled`. */
void ruby_find_jit(struct ruby_reader reader, struct pprofd_range data,
                   const struct address_space *space, uint64_t sampled, struct ruby_jit *jit);
bool ruby_jit_holds(const struct ruby_jit *jit, uint64_t address);

/* As a pprofd_tracer's `step`. `variable` is the address of any of Ruby's. */
enum pprofd_trace_result ruby_jit_step(struct unwinder *unwinder, uint64_t variable,
                                       struct pprofd_trace *trace);
