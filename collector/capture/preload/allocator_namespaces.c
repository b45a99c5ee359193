/* dlmopen gives a library a C library of its own, in a namespace where none of our names is found.
 * That copy must be redirected after it is mapped and before anything is bound to it. The dynamic
 * linker offers no call at that moment, but it does allocate then, from the program's calloc. */
#include "collector/capture/preload/allocator.h"
#include "collector/capture/preload/allocator_libraries.h"

#include <dlfcn.h>

/* The dynamic linker makes one call of calloc before a namespace shows as being loaded. */
enum { EARLY_CALLS_MAX = 2, EXTENDED_VERSION = 2 };
/* In the vector of thread-local blocks that the dynamic linker makes for a new thread. */
enum { THREAD_VECTOR_ELEMENT_BYTES = 2 * sizeof(void *) };

/* struct r_debug_extended, which glibc has since 2.35. */
struct debug_namespace {
    struct r_debug base;
    const struct debug_namespace *next;
};

#define FUNCTIONS(X) X(dlmopen, NULL)
NEXT_FUNCTIONS(FUNCTIONS)

/* This thread's dlmopen. Nothing tells when it has returned, but that its namespace is whole. */
THREAD_LOCAL int allocator_dlmopen_calls_left;
static THREAD_LOCAL const struct r_debug *loading_space;

static const struct link_map *dynamic_linker;

/* _r_debug itself may be the program's copy of the first few fields. */
static const struct r_debug *namespace_being_loaded(void)
{
    const struct loaded program = loaded_from(_r_debug.r_map);
    const struct debug_namespace *const first = (const void *)loaded_value(&program, DT_DEBUG);
    if (!first || first->base.r_version < EXTENDED_VERSION)
        return NULL;
    const struct debug_namespace *space = first->next;
    while (space && space->base.r_state != RT_ADD)
        space = space->next;
    return space ? &space->base : NULL;
}

/* The dlmopen may have returned long ago, and another thread be loading now. Only the holder of the
 * dynamic linker's lock may look, and that lock is held for all its calls of calloc but one. */
void allocator_watch_dlmopen(size_t element_size, const void *caller)
{
    if (!dynamic_linker || !loaded_has_code(dynamic_linker, (uintptr_t)caller) ||
        element_size == THREAD_VECTOR_ELEMENT_BYTES)
        return;
    if (!loading_space)
        loading_space = namespace_being_loaded();
    if (loading_space && loading_space->r_state == RT_ADD)
        allocator_follow_namespace(loading_space);
    else
        allocator_dlmopen_calls_left = loading_space ? 0 : allocator_dlmopen_calls_left - 1;
}

__attribute__((noinline)) static __typeof__(&dlmopen) before_dlmopen(Lmid_t space)
{
    if (space == LM_ID_NEWLM) {
        allocator_dlmopen_calls_left = EARLY_CALLS_MAX;
        loading_space = NULL;
    }
    return NEXT(dlmopen);
}

/* The real one searches by its caller's RUNPATH, so this must jump to it, however it is compiled.
 */
#if __has_attribute(musttail)
#define JUMPING
#define JUMP __attribute__((musttail)) return
#else
#define JUMPING __attribute__((optimize("O2", "optimize-sibling-calls")))
#define JUMP return
#endif

JUMPING EXPORT void *dlmopen(Lmid_t space, const char *file, int mode)
{
    JUMP before_dlmopen(space)(space, file, mode);
}

void allocator_find_dlmopen(void)
{
    find_next();
    const struct link_map *map = _r_debug.r_map;
    while (map && map->l_addr != _r_debug.r_ldbase)
        map = map->l_next;
    dynamic_linker = map;
}
