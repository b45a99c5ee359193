/* Follows the calls that reach an allocator without passing our wrappers: those of a library that
 * was loaded with RTLD_DEEPBIND, those through a pointer from dlsym, and those by a name that we do
 * not export, such as __libc_malloc or mi_malloc. To export mimalloc's would make programs believe
 * that it is there, and take the calls of any library that has a copy of its own.
 *
 * So each allocator's functions are redirected, as its library arrives. */
#pragma once

#include "collector/capture/preload/loaded.h"

/* For the libraries that the program started with, before their constructors run and after the
 * wrappers have found their next definitions. */
void allocator_follow_startup(void);
/* For the allocators in another link namespace, while it is being loaded and before it is
 * relocated. It passes over those that it has seen. */
void allocator_follow_namespace(const struct r_debug *space);

/* Whether the allocator behind our malloc may pass a call on to a function that is redirected. */
bool allocator_may_call_another(void);

/* If a library or program holds CPython, arranges to follow its object allocator. */
void allocator_follow_python(const struct link_map *map);
