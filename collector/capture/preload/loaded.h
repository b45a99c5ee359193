/* Reads the dynamic section of a library that the dynamic linker has mapped. Unlike dlsym, this
 * takes no lock, allocates nothing and leaves dlerror alone. It calls no other library. */
#pragma once

#include "collector/base/common.h"
#include "collector/base/libc.h"

#include <link.h>

struct loaded {
    uintptr_t base;
    const ElfW(Dyn) * dynamic;
    const ElfW(Sym) * symbols;
    const ElfW(Half) * versions; /* one index for each symbol, or null */
    const char *names;
};

struct loaded loaded_at(uintptr_t base, const ElfW(Dyn) * dynamic);

static inline struct loaded loaded_from(const struct link_map *map)
{
    return loaded_at(map->l_addr, map->l_ld);
}

/* A library's code and constants lie between its base and its dynamic section. */
static inline bool loaded_has_code(const struct link_map *map, uintptr_t address)
{
    return address >= map->l_addr && address < (uintptr_t)map->l_ld;
}

/* Of an entry in the dynamic section; 0 or null if there is none. */
uintptr_t loaded_value(const struct loaded *library, long tag);
const void *loaded_table(const struct loaded *library, long tag);

/* Whether its DT_SONAME begins so. */
bool loaded_has_soname(const struct loaded *library, const char *prefix);

/* musl's is its dynamic linker, and need not have a name. */
static inline bool loaded_is_libc(const struct loaded *library)
{
    return IS_GLIBC ? loaded_has_soname(library, "libc.so.") : library->base == _r_debug.r_ldbase;
}

/* Null if we were loaded into a namespace other than the program's. */
const struct link_map *loaded_libc(void);

/* The hash of the name of the version that an undefined symbol asks for, or 0. */
uint32_t loaded_needed_version(const struct loaded *library, size_t symbol);

/* The rest need a GNU hash table, and find nothing without one. */

/* The definition of a name. `version` is such a hash, or 0 for the default version. */
const ElfW(Sym) * loaded_find(const struct loaded *library, const char *name, uint32_t version);
/* The address of the default one, or 0 if there is none or it is an indirect function. */
uintptr_t loaded_address(const struct loaded *library, const char *name);
size_t loaded_symbol_count(const struct loaded *library);

bool name_is(const char *name, const char *other);
bool name_begins_with(const char *name, const char *prefix);
