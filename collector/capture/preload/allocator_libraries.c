#include "collector/capture/preload/allocator_libraries.h"

#include "collector/capture/preload/allocator.h"
#include "collector/capture/preload/allocator_relays.h"
#include "collector/capture/preload/redirect.h"

/* Every sanitizer that replaces the allocator has this. They forbid RTLD_DEEPBIND. */
EXPORT __attribute__((weak)) size_t __sanitizer_get_allocated_size(const volatile void *block);

static struct {
    const struct link_map *own;
    const struct link_map *next_allocator; /* the library whose malloc ours calls */
    size_t library_count;                  /* 0 if nothing is followed */
    bool may_call_another;
} startup;

/* Another library with an allocator inside may free, by a call that cannot be seen, what it has
 * allocated by one that can. */
static bool is_known_allocator(const struct loaded *library)
{
    return loaded_is_libc(library) || loaded_has_soname(library, "libmimalloc") ||
           loaded_has_soname(library, "libjemalloc") || loaded_has_soname(library, "libtcmalloc");
}

static bool is_redirected(const struct loaded *library)
{
    for (const struct allocator_function *function = allocator_functions; function->name[0];
         function++)
        if (loaded_has_code(startup.own, loaded_address(library, function->name)))
            return true;
    return false;
}

/* Our wrapper of that name, if it leads straight to `definition`. It is quicker than a relay, and
 * the function then has one address however it is looked up. dlsym is called only at the start. */
static uintptr_t wrapper_for(const struct link_map *map, const char *name, uintptr_t definition)
{
    const struct loaded own = loaded_from(startup.own);
    const uintptr_t wrapper = map == startup.next_allocator ? loaded_address(&own, name) : 0;
    return wrapper != 0 && (uintptr_t)allocator_find(name, NULL) == definition ? wrapper : 0;
}

/* Returns how many, or 0 if there are too few relays left or a function is an indirect one. */
static size_t plan(const struct r_debug *space, const struct link_map *map,
                   struct redirection list[ALLOCATOR_FUNCTIONS_MAX])
{
    const struct loaded library = loaded_from(map);
    size_t count = 0;
    for (const struct allocator_function *function = allocator_functions; function->name[0];
         function++) {
        const uintptr_t definition = loaded_address(&library, function->name);
        if (definition == 0 && loaded_find(&library, function->name, 0))
            return 0;
        size_t same = 0;
        while (same < count && list[same].from != definition)
            same++;
        /* The C library's reallocarray calls whichever realloc comes first. */
        if (definition == 0 || same < count ||
            (loaded_is_libc(&library) && name_is(function->name, "reallocarray")))
            continue;
        uintptr_t to = wrapper_for(map, function->name, definition);
        if (to == 0 && (to = relay_make(space, &library, function, definition)) == 0)
            return 0;
        list[count++] = (struct redirection){definition, to};
    }
    return count;
}

/* An allocator's calls of its own functions, and our wrappers' calls, stay as they are. */
static bool redirect_allocator(const struct r_debug *space, const struct link_map *map)
{
    static struct redirection list[ALLOCATOR_FUNCTIONS_MAX];
    relays_reclaim(space, space->r_map, map);
    const struct redirections redirections = {list, plan(space, map, list)};
    if (redirections.count == 0 || !redirect_definitions(map, redirections)) {
        relays_reclaim(space, space->r_map, map);
        return false;
    }
    bool is_whole = true;
    for (const struct link_map *user = space->r_map; space == &_r_debug && user;
         user = user->l_next)
        if (user != map && user != startup.own)
            is_whole &= redirect_references(user, redirections);
    return is_whole;
}

static void follow_allocator(const struct r_debug *space, const struct link_map *map)
{
    /* The dynamic linker's lock keeps callers apart. This is in case one does not hold it. */
    static _Atomic bool is_busy;
    const bool may_run = !atomic_exchange(&is_busy, true);
    if (!may_run || !redirect_allocator(space, map))
        pprofd_private_heap_unfollowed(UNFOLLOWED_ALLOCATOR);
    if (may_run)
        is_busy = false;
}

static bool leads_to_allocator(const char *name)
{
    for (const struct allocator_function *function = allocator_functions; function->name[0];
         function++)
        if (name_is(name, function->name))
            return true;
    return name_is(name, "dlsym") || name_is(name, "dlvsym");
}

/* True too if its symbols cannot be counted. */
static bool imports_way_to_another(const struct loaded *library)
{
    const size_t count = loaded_symbol_count(library);
    for (const ElfW(Sym) *symbol = library->symbols; symbol < library->symbols + count; symbol++)
        if (symbol->st_shndx == SHN_UNDEF && leads_to_allocator(library->names + symbol->st_name))
            return true;
    return count == 0;
}

static void find_next_allocator(void)
{
    for (const struct link_map *map = startup.own->l_next; map; map = map->l_next) {
        if (!loaded_has_code(map, allocator_next_malloc()) || map->l_addr == 0)
            continue;
        const struct loaded library = loaded_from(map);
        startup.next_allocator = map;
        startup.may_call_another =
            !is_known_allocator(&library) && imports_way_to_another(&library);
        if (startup.may_call_another)
            relays_ignore_caller(map);
        return;
    }
}

/* An allocator that comes before our wrappers, as the program's own does, is left alone. */
void allocator_follow_startup(void)
{
    if (__sanitizer_get_allocated_size) {
        pprofd_private_heap_unfollowed(UNFOLLOWED_ALLOCATOR);
        return;
    }
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (map->l_ld == _DYNAMIC)
            startup.own = map;
    if (!startup.own)
        return;
    find_next_allocator();
    bool is_after_ours = false;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        const struct loaded library = loaded_from(map);
        if (is_after_ours && (map == startup.next_allocator || is_known_allocator(&library)))
            follow_allocator(&_r_debug, map);
        allocator_follow_python(map);
        is_after_ours |= map == startup.own;
        startup.library_count++;
    }
}

bool allocator_may_call_another(void)
{
    return startup.may_call_another;
}

void allocator_follow_namespace(const struct r_debug *space)
{
    for (const struct link_map *map = space->r_map; map && startup.library_count > 0;
         map = map->l_next) {
        const struct loaded library = loaded_from(map);
        if (is_known_allocator(&library) && !is_redirected(&library))
            follow_allocator(space, map);
    }
}

/* For a library's start-up code, which runs after all that came with it have been relocated, and
 * before the constructors of those that need it. Unless the library is one that the program started
 * with, which are first in the list and never leave, its thread holds the dynamic linker's lock. */
EXPORT void pprofd_private_heap_library_loaded(const void *code);
void pprofd_private_heap_library_loaded(const void *code)
{
    size_t index = 0;
    const struct link_map *map = startup.library_count > 0 ? _r_debug.r_map : NULL;
    for (; map && !loaded_has_code(map, (uintptr_t)code); map = map->l_next)
        index++;
    if (!map || index < startup.library_count)
        return;
    const struct loaded library = loaded_from(map);
    if (is_known_allocator(&library) && !is_redirected(&library))
        follow_allocator(&_r_debug, map);
    allocator_follow_python(map);
}

#ifndef __GLIBC__
/* For a library whose constructors have run, so that it is too late to follow its allocator. */
EXPORT void pprofd_private_heap_library_missed(const struct link_map *map);
void pprofd_private_heap_library_missed(const struct link_map *map)
{
    const struct loaded library = loaded_from(map);
    if (is_known_allocator(&library))
        pprofd_private_heap_unfollowed(UNFOLLOWED_ALLOCATOR);
    if (loaded_address(&library, "PyMem_SetAllocator"))
        pprofd_private_heap_unfollowed(UNFOLLOWED_PYTHON);
}
#endif
