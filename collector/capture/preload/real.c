#include "collector/capture/preload/real.h"

#include <errno.h>

#define REAL_NAME(name) #name,

void *_Atomic real_functions[REAL_COUNT];

void real_find_all(void)
{
    static const char *const names[REAL_COUNT] = {REAL_FUNCTIONS(REAL_NAME)};
    const int saved_errno = errno;
    for (size_t i = 0; i < REAL_COUNT; i++) {
        if (real_if_known(i))
            continue;
        void *found = dlsym(RTLD_NEXT, names[i]);
        /* Linked after the C library, our wrappers hide nothing, but we call these ourselves. */
        if (!found)
            found = dlsym(RTLD_DEFAULT, names[i]);
        atomic_store_explicit(&real_functions[i], found, memory_order_relaxed);
    }
    errno = saved_errno;
}
