#include "collector/capture/preload/real.h"

#include <errno.h>

#define REAL_NAME(name) #name,
#define REAL_FIND(name) real_get(REAL_##name);

void *_Atomic real_functions[REAL_COUNT];

void *real_find(enum real_function function)
{
    static const char names[REAL_COUNT][20] = {EARLY_FUNCTIONS(REAL_NAME)
                                                   LATE_FUNCTIONS(REAL_NAME)};
    const int saved_errno = errno;
    void *found = dlsym(RTLD_NEXT, names[function]);
    /* Linked after the C library, our wrappers hide nothing, but we still call these ourselves. */
    if (!found)
        found = dlsym(RTLD_DEFAULT, names[function]);
    atomic_store_explicit(&real_functions[function], found, memory_order_relaxed);
    errno = saved_errno;
    return found;
}

void real_find_early(void)
{
    EARLY_FUNCTIONS(REAL_FIND)
}
