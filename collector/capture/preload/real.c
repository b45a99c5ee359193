#include "collector/capture/preload/real.h"

#include "collector/capture/preload/abi.h"
#include "collector/capture/preload/loaded.h"

#include <errno.h>
#include <stdbool.h>

#define REAL_NAME(name) #name,

void *_Atomic real_functions[REAL_COUNT];

/* Before glibc 2.36, dlsym(RTLD_NEXT) gives a function's oldest version. Three of ours may have an
 * old one that behaves differently: on x86-64, its timer_create gives another kind of id. */
static void *current_version(size_t function, const char *name, void *found)
{
    const bool spawns = function == REAL_posix_spawn || function == REAL_posix_spawnp;
    if ((spawns || function == REAL_timer_create) && found &&
        found == dlvsym(RTLD_NEXT, name, OLDEST_VERSION))
        return dlvsym(RTLD_NEXT, name, spawns ? SPAWN_VERSION : "GLIBC_2.34");
    return found;
}

#if __GLIBC_PREREQ(2, 39)
static int cannot_spawn(pid_t *result, const char *path, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    (void)result, (void)path, (void)actions, (void)attributes, (void)arguments, (void)environment;
    return ENOSYS;
}
#endif

/* The host's glibc may be older than the build's. A look-up would then allocate its error message,
 * and end at our own wrapper. */
static void stand_in_for_newer_functions(void)
{
#if __GLIBC_PREREQ(2, 39)
    const struct link_map *const map = loaded_libc();
    if (!map)
        return;
    const struct loaded libc = loaded_from(map);
    if (!loaded_address(&libc, "pidfd_spawn"))
        real_functions[REAL_pidfd_spawn] = real_functions[REAL_pidfd_spawnp] = cannot_spawn;
#endif
}

void real_find_all(void)
{
    static const char *const names[REAL_COUNT] = {REAL_FUNCTIONS(REAL_NAME)};
    const int saved_errno = errno;
    stand_in_for_newer_functions();
    for (size_t i = 0; i < REAL_COUNT; i++) {
        if (real_if_known(i))
            continue;
        const char *const name = i == REAL_sigtimedwait ? TIMED_SYMBOL(sigtimedwait) : names[i];
        void *found = current_version(i, name, dlsym(RTLD_NEXT, name));
        /* Linked after the C library, our wrappers hide nothing, but we call these ourselves. */
        if (!found)
            found = dlsym(RTLD_DEFAULT, name);
        atomic_store_explicit(&real_functions[i], found, memory_order_relaxed);
    }
    errno = saved_errno;
}
