/* Sends the calls of a function elsewhere, where interposing on its name cannot. No code is
 * changed: only the tables in which the dynamic linker looks up a function, and those where it has
 * put one.
 *
 * These call dladdr, so they are for a caller that holds the dynamic linker's lock already, or that
 * runs before the host's constructors. They return false if a table could not be made writable. */
#pragma once

#include "collector/capture/preload/loaded.h"

struct redirection {
    uintptr_t from, to;
};

struct redirections {
    const struct redirection *list;
    size_t count;
};

/* For every look-up that finds one of these functions in `library` from now on, by any of its
 * names: dlsym, lazy binding, and the loading of other libraries. It changes all or none. */
bool redirect_definitions(const struct link_map *library, struct redirections redirections);
/* For the references that have been bound already in `user`, which must have been relocated. */
bool redirect_references(const struct link_map *user, struct redirections redirections);
/* For `user`'s calls of a function in another library, bound or not. False too if it has none. */
bool redirect_import(const struct link_map *user, const char *name, uintptr_t to);

struct segments {
    uintptr_t base;
    const ElfW(Phdr) * headers;
    size_t count; /* 0 if they could not be found */
};

struct segments segments_of(const struct link_map *map);
/* The segment of a type that holds an address, or null. */
const ElfW(Phdr) * segments_find(const struct segments *segments, uint32_t type, uintptr_t address);
