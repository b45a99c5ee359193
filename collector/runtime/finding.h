/* Finding a runtime in a process by the symbols that it exports, and having it traced. */
#pragma once

#include "collector/runtime/runtime.h"

/* It starts zeroed. */
struct runtime_finding {
    uint64_t symbols[RUNTIME_SYMBOLS_MAX]; /* the first is 0 if the runtime is not there */
    bool is_linked;                        /* the library found it, and publishes it too */
    uint32_t load_count;
    uint64_t searched; /* a hash of the address space as it was then */
};

/* It changes whenever code may have come or gone. */
uint64_t runtime_hash_code(struct runtime_view view);

/* Brings `finding` up to date, cheaply if no code has come or gone. The module that exports the
 * first of the names is searched for the others. Returns whether the symbols have changed; the
 * runtime is then no longer traced, unless it is linked. */
bool runtime_find(struct runtime_view view, struct runtime_finding *finding,
                  const char *const names[], size_t count);

/* Whether it is a part of a module's code that a runtime has mapped a second time, with none of the
 * module's data beside it. */
bool placement_is_mapped_again(const struct address_space *space,
                               const struct placement *placement);

/* The code of the module that has a variable, or null. */
const struct placement *placement_of_variable(const struct address_space *space, uint64_t address);

/* Has the host part trace with this load, if the process has a channel. */
void runtime_publish(struct runtime_view view, struct runtime_finding *finding,
                     const struct runtime_load *load);
bool runtime_is_traced(struct runtime_view view);
