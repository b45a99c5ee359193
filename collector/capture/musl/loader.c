/* Hearing of libraries as they come. musl tells nobody, but its dlopen does not search by its
 * caller, and so can be wrapped. It never unloads a library. */
#include "collector/capture/loading.h"
#include "collector/capture/preload/state.h"

#include <link.h>

/* Defined where libpprofd-heap.musl.so is preloaded too. */
EXPORT __attribute__((weak)) void pprofd_private_heap_library_missed(const struct link_map *map);

static int count_one(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)info, (void)size;
    ++*(size_t *)count;
    return 0;
}

/* Only this many entries of the list are sure to stay: another thread's dlopen may be failing. */
static size_t count_libraries(void)
{
    size_t count = 0;
    dl_iterate_phdr(count_one, &count);
    return count;
}

static void tell_of_libraries_after(size_t known)
{
    QUIETLY;
    const size_t count = count_libraries();
    const struct link_map *map = _r_debug.r_map;
    for (size_t i = 0; i < count && pprofd_private_heap_library_missed; i++, map = map->l_next)
        if (i >= known)
            pprofd_private_heap_library_missed(map);
    if (count > known && library.running)
        loading_after_load(&library.registry, profiled_freely());
}

EXPORT void *dlopen(const char *file, int mode)
{
    const size_t known = count_libraries();
    void *const handle = REAL(dlopen)(file, mode);
    if (handle)
        tell_of_libraries_after(known);
    return handle;
}
