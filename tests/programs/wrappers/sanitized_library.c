/* What the library's own sanitized builds have in place of a few functions. */
#include "collector/capture/preload/sanitizers.h"

#include <dlfcn.h>

/* They must start although a sanitizer is there. */
enum sanitizer __wrap_sanitizers_find(void);
enum sanitizer __wrap_sanitizers_find(void)
{
    return SANITIZER_NONE;
}

/* Their own work is what is to be checked. */
void __wrap_sanitizers_pause(void);
void __wrap_sanitizers_pause(void)
{
}

void __wrap_sanitizers_resume(void);
void __wrap_sanitizers_resume(void)
{
}

/* The sanitizer must see the agent's calls to the C library. */
void *__real_dlmopen(Lmid_t id, const char *path, int flags);
void *__wrap_dlmopen(Lmid_t id, const char *path, int flags);
void *__wrap_dlmopen(Lmid_t id, const char *path, int flags)
{
    return id == LM_ID_BASE ? dlopen(path, flags & ~RTLD_DEEPBIND)
                            : __real_dlmopen(id, path, flags);
}
