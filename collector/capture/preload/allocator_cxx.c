/* Every form of C++'s operator new and operator delete, by their mangled names, since jemalloc's
 * and tcmalloc's do not go through malloc.
 *
 * A C program may load C++ with dlopen. That code finds these wrappers, but they cannot find its
 * runtime, so the fallbacks are the default behaviour that the standard gives each form. */
#include "collector/capture/preload/abi.h"
#include "collector/capture/preload/allocator.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <malloc.h>
#include <stdio.h>

// clang-format off
#define NEW SIZED(_Znw, )
#define NEW_ARRAY SIZED(_Zna, )
#define NEW_NOTHROW SIZED(_Znw, RKSt9nothrow_t)
#define NEW_ARRAY_NOTHROW SIZED(_Zna, RKSt9nothrow_t)
#define NEW_ALIGNED SIZED(_Znw, St11align_val_t)
#define NEW_ARRAY_ALIGNED SIZED(_Zna, St11align_val_t)
#define NEW_ALIGNED_NOTHROW SIZED(_Znw, St11align_val_tRKSt9nothrow_t)
#define NEW_ARRAY_ALIGNED_NOTHROW SIZED(_Zna, St11align_val_tRKSt9nothrow_t)
#define DELETE_SIZED SIZED(_ZdlPv, )
#define DELETE_ARRAY_SIZED SIZED(_ZdaPv, )
#define DELETE_SIZED_ALIGNED SIZED(_ZdlPv, St11align_val_t)
#define DELETE_ARRAY_SIZED_ALIGNED SIZED(_ZdaPv, St11align_val_t)

/* Expands those names before X pastes or quotes them. */
#define FORM(X, ...) X(__VA_ARGS__)

#define PLAIN (size_t size), (size)
#define NOTHROW (size_t size, const void *tag), (size, tag)
#define ALIGNED (size_t size, size_t alignment), (size, alignment)
#define ALIGNED_NOTHROW (size_t size, size_t alignment, const void *tag), (size, alignment, tag)

#define NEW_FORMS(X)                                                                               \
    FORM(X, NEW, default_new, PLAIN)                                                               \
    FORM(X, NEW_ARRAY, NEW, PLAIN)                                                                 \
    FORM(X, NEW_NOTHROW, default_new_nothrow, NOTHROW)                                             \
    FORM(X, NEW_ARRAY_NOTHROW, NEW_NOTHROW, NOTHROW)                                               \
    FORM(X, NEW_ALIGNED, default_aligned_new, ALIGNED)                                             \
    FORM(X, NEW_ARRAY_ALIGNED, NEW_ALIGNED, ALIGNED)                                               \
    FORM(X, NEW_ALIGNED_NOTHROW, default_aligned_new_nothrow, ALIGNED_NOTHROW)                     \
    FORM(X, NEW_ARRAY_ALIGNED_NOTHROW, NEW_ALIGNED_NOTHROW, ALIGNED_NOTHROW)

/* Sizes, alignments and tags are each passed in one register. */
#define ALONE (void *block), (block)
#define WITH_ONE (void *block, size_t second), (block, second)
#define WITH_TWO (void *block, size_t second, size_t third), (block, second, third)

#define DELETE_FORMS(X)                                                                            \
    FORM(X, _ZdlPv, free, ALONE)                                                                   \
    FORM(X, _ZdaPv, _ZdlPv, ALONE)                                                                 \
    FORM(X, DELETE_SIZED, _ZdlPv, WITH_ONE)                                                        \
    FORM(X, DELETE_ARRAY_SIZED, _ZdaPv, WITH_ONE)                                                  \
    FORM(X, _ZdlPvRKSt9nothrow_t, _ZdlPv, WITH_ONE)                                                \
    FORM(X, _ZdaPvRKSt9nothrow_t, _ZdaPv, WITH_ONE)                                                \
    FORM(X, _ZdlPvSt11align_val_t, free, WITH_ONE)                                                 \
    FORM(X, _ZdaPvSt11align_val_t, _ZdlPvSt11align_val_t, WITH_ONE)                                \
    FORM(X, DELETE_SIZED_ALIGNED, default_sized_aligned_delete, WITH_TWO)                          \
    FORM(X, DELETE_ARRAY_SIZED_ALIGNED, default_sized_aligned_delete_array, WITH_TWO)              \
    FORM(X, _ZdlPvSt11align_val_tRKSt9nothrow_t, _ZdlPvSt11align_val_t, WITH_TWO)                  \
    FORM(X, _ZdaPvSt11align_val_tRKSt9nothrow_t, _ZdaPvSt11align_val_t, WITH_TWO)

#define DECLARE(type, name, parameters, arguments) EXPORT type name parameters;
#define DECLARE_NEW(name, fallback, ...) DECLARE(void *, name, __VA_ARGS__)
#define DECLARE_DELETE(name, fallback, ...) DECLARE(void, name, __VA_ARGS__)
NEW_FORMS(DECLARE_NEW)
DELETE_FORMS(DECLARE_DELETE)
// clang-format on

struct library_search {
    size_t skipped;
    char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct library_search *const search = context;
    if (search->skipped-- > 0)
        return 0;
    (void)snprintf(search->path, sizeof search->path, "%s", info->dlpi_name);
    return 1;
}

/* Out of memory, only a C++ runtime can call the new-handler and throw. This finds its form of the
 * operator in the scope of any library. Code that calls the operator has one. */
__attribute__((noinline)) static void *runtime_operator(const char *name)
{
    Dl_info ours, theirs;
    dladdr((const void *)runtime_operator, &ours);
    struct library_search search;
    for (size_t i = 1; search.skipped = i, dl_iterate_phdr(copy_path, &search); i++) {
        void *const library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
        void *const found = library ? dlsym(library, name) : NULL;
        if (found && dladdr(found, &theirs) && theirs.dli_fbase != ours.dli_fbase)
            return found;
        if (library)
            dlclose(library);
    }
    return NULL;
}

#define DEFAULT_NEW(function, name, attempt, parameters, arguments)                                \
    static void *function parameters                                                               \
    {                                                                                              \
        void *const block = attempt;                                                               \
        __typeof__(&(name)) const theirs = block ? NULL : runtime_operator(#name);                 \
        return theirs ? theirs arguments : block;                                                  \
    }
#define DEFINE(...) DEFAULT_NEW(__VA_ARGS__)

DEFINE(default_new, NEW, malloc(size), PLAIN)
DEFINE(default_new_nothrow, NEW_NOTHROW, malloc(size), NOTHROW)
DEFINE(default_aligned_new, NEW_ALIGNED, memalign(alignment, size), ALIGNED)
DEFINE(default_aligned_new_nothrow, NEW_ALIGNED_NOTHROW, memalign(alignment, size), ALIGNED_NOTHROW)

static void default_sized_aligned_delete(void *block, size_t size, size_t alignment)
{
    (void)size;
    _ZdlPvSt11align_val_t(block, alignment);
}

static void default_sized_aligned_delete_array(void *block, size_t size, size_t alignment)
{
    (void)size;
    _ZdaPvSt11align_val_t(block, alignment);
}

// clang-format off
#define FUNCTIONS(X) NEW_FORMS(X) DELETE_FORMS(X)
#define WRAP_NEW(name, fallback, ...) WRAP_ALLOCATE(name, __VA_ARGS__, size)
#define WRAP_DELETE(name, fallback, ...) WRAP_FREE(name, __VA_ARGS__)

NEXT_FUNCTIONS(FUNCTIONS)
NEW_FORMS(WRAP_NEW)
DELETE_FORMS(WRAP_DELETE)
// clang-format on

void allocator_find_cxx(void)
{
    find_next();
}
