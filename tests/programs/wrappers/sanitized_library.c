/* What the library's own sanitized builds have in place of a few functions. */
#include "collector/capture/preload/sanitizers.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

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

/* ThreadSanitizer does not see mremap, and would keep the history of the new address's last user.
 */
void *__wrap_mremap(void *old, size_t old_size, size_t size, int flags);
void *__wrap_mremap(void *old, size_t old_size, size_t size, int flags)
{
    if (!(flags & MREMAP_MAYMOVE))
        return MAP_FAILED;
    void *const moved = mmap(NULL, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (moved != MAP_FAILED) {
        memcpy(moved, old, old_size < size ? old_size : size);
        munmap(old, old_size);
    }
    return moved;
}
