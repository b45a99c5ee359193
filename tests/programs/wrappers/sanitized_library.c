/* What the library's own sanitized builds have in place of a few functions. */
#include "collector/base/raw_syscall.h"
#include "collector/capture/preload/sanitizers.h"

#include <dlfcn.h>
#include <time.h>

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

/* The handler reads the clock, and a sanitizer's clock_gettime is not safe there. */
__asm__(".hidden clock_gettime");
int clock_gettime(clockid_t clock, struct timespec *time)
{
    return RAW_SYSCALL(SYS_clock_gettime, clock, time) < 0 ? -1 : 0;
}
