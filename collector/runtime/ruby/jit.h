/* Where Ruby's JIT puts its code, so that it can be told from any other code that is in no file. */
#pragma once

#include "collector/runtime/ruby/objects.h"
#include "collector/unwind/address_space.h"

/* Zeroed, it has none. */
struct ruby_jit {
    struct pprofd_range regions[2]; /* Ruby 3.1 has a second, for code that seldom runs */
};

/* `data` is Ruby's writable segment. It adds only regions that hold code: some that
 * `space` lists, or that at `sampled`. */
void ruby_find_jit(struct ruby_reader reader, struct pprofd_range data,
                   const struct address_space *space, uint64_t sampled, struct ruby_jit *jit);
bool ruby_jit_holds(const struct ruby_jit *jit, uint64_t address);
