/* What namespace.so, which is linked with nothing, is given before any library joins it. */
#pragma once

#include "collector/base/common.h"

#include <pthread.h>

struct namespace_imports {
    /* See heap.h. */
    void *(*allocate)(size_t size, size_t alignment);
    void *(*allocate_zeroed)(size_t size);
    void *(*resize)(void *block, size_t size);
    void (*release)(void *block);
    size_t (*usable_size)(const void *block);
    void (*trim)(void);
    size_t page_size;

    /* From the host's C library. */
    int (*key_create)(pthread_key_t *key, void (*destroy)(void *));
    int (*key_delete)(pthread_key_t key);
    void *(*key_get)(pthread_key_t key);
    __typeof__(pthread_setspecific) *key_set; /* whose attributes gcc needs to see */

    /* From the namespace's. */
    int *(*errno_location)(void);
};

extern EXPORT struct namespace_imports pprofd_namespace_imports;
#define NAMESPACE_IMPORTS_SYMBOL "pprofd_namespace_imports"
