/* dlmopen gives a library a C library of its own, in a namespace where none of our names is found.
 * That copy must be redirected after it is mapped and before anything is bound to it. The dynamic
 * linker offers no call at that moment, but it does allocate then, from the program's calloc. */
#include "collector/capture/preload/allocator.h"
#include "collector/capture/preload/allocator_libraries.h"

#include <dlfcn.h>

/* The dynamic linker makes one call of calloc before a namespace shows as being loaded. */
enum { EARLY_CALLS_MAX = 2, EXTENDED_VERSION = 2 };

/* struct r_debug_extended, which glibc has since 2.35. */
struct debug_namespace {
    struct r_debug base;
    const struct debug_namespace *next;
};

#define FUNCTIONS(X) X(dlmopen, NULL)
NEXT_FUNCTIONS(FUNCTIONS)

/* This thread's dlmopen. Nothing tells when it has returned, but that its namespace is whole. */
static THREAD_LOCAL struct {
    int calls_left;
    const struct r_debug *space;
} loading;

static calloc_function *_Atomic real_calloc;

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

static void *watching_calloc(size_t count, size_t size)
{
    if (UNLIKELY(loading.calls_left > 0)) {
        if (!loading.space)
            loading.space = namespace_being_loaded();
        if (loading.space && loading.space->r_state == RT_ADD)
            allocator_follow_namespace(loading.space);
        else
            loading.calls_left = loading.space ? 0 : loading.calls_left - 1;
    }
    return atomic_load_explicit(&real_calloc, memory_order_relaxed)(count, size);
}

__attribute__((noinline)) static __typeof__(&dlmopen) before_dlmopen(Lmid_t space)
{
    static _Atomic bool is_watching;
    if (space == LM_ID_NEWLM) {
        if (!atomic_exchange(&is_watching, true))
            allocator_intercept_calloc(watching_calloc, &real_calloc);
        loading.calls_left = EARLY_CALLS_MAX;
        loading.space = NULL;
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
}
