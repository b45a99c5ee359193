/* Looks for one symbol in each of a process's modules, once. */
#pragma once

#include "collector/unwind/address_space.h"

/* Starts zeroed. It is large, but little of it is touched. */
struct symbol_search {
    struct {
        uint64_t serial;
        uint64_t value;
    } modules[MODULES_MAX];
};

/* The address of an exported symbol in a placement's module, or 0. */
uint64_t placement_find_export(const struct address_space *space, const struct placement *placement,
                               const char *name);
/* That of a variable, exported or not. It reads every symbol. */
uint64_t placement_find_variable(const struct address_space *space,
                                 const struct placement *placement, const char *name,
                                 uint64_t size);

/* The same, remembered in `search`, which serves one name. With `variable_size`, it also finds a
 * variable that is not exported. */
uint64_t symbol_search_in(struct symbol_search *search, const struct address_space *space,
                          const struct placement *placement, const char *name,
                          uint64_t variable_size);
