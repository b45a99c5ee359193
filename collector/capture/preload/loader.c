/* Hearing of libraries as they come and go. dlopen is not wrapped, since it searches by its
 * caller's RUNPATH. */
#include "collector/capture/loading.h"
#include "collector/capture/preload/state.h"

/* Defined where libpprofd-heap.so is preloaded too. */
EXPORT __attribute__((weak)) void pprofd_private_heap_library_loaded(const void *code);

/* Every library's start-up code calls this if anyone defines it, just after it has been mapped.
 * One that does not is found by its first sample. The first call comes before any constructor. */
void __gmon_start__(void);
EXPORT void __gmon_start__(void)
{
    library_prepare();
    if (pprofd_private_heap_library_loaded)
        pprofd_private_heap_library_loaded(__builtin_return_address(0));
    if (!library.running)
        return;
    QUIETLY;
    loading_after_load(&library.registry, profiled_freely());
}

static void tell_gatherer(void (*about_unload)(struct registry *registry, bool may_wait))
{
    QUIETLY;
    about_unload(&library.registry, !is_confined());
}

EXPORT int dlclose(void *handle)
{
    if (!profiled())
        return REAL(dlclose)(handle);
    tell_gatherer(loading_before_unload);
    const int result = REAL(dlclose)(handle);
    tell_gatherer(loading_after_unload);
    return result;
}
