/* The functions of the allocators that are followed, and what each does with its arguments. */
#include "collector/capture/preload/abi.h"
#include "collector/capture/preload/allocator_relays.h"

// clang-format off
/* mimalloc has most of its functions with a heap as the first argument too, and with alignments. */
#define MIMALLOC(name, action, arguments)                                                          \
    {"mi_" name, action, arguments}, {"mi_heap_" name, action, "-" arguments}
#define MIMALLOC_ALIGNED(name, action, arguments)                                                  \
    MIMALLOC(name, action, arguments), MIMALLOC(name "_aligned", action, arguments),               \
    MIMALLOC(name "_aligned_at", action, arguments)

const struct allocator_function allocator_functions[] = {
    /* C's */
    {"malloc", RELAY_ALLOCATE, "s"},
    {"valloc", RELAY_ALLOCATE, "s"},
    {"pvalloc", RELAY_ALLOCATE, "s"},
    {"free", RELAY_FREE, "b"},
    {"cfree", RELAY_FREE, "b"},
    {"free_sized", RELAY_FREE, "b"},
    {"free_aligned_sized", RELAY_FREE, "b"},
    {"calloc", RELAY_ALLOCATE, "ns"},
    {"memalign", RELAY_ALLOCATE, "-s"},
    {"aligned_alloc", RELAY_ALLOCATE, "-s"},
    {"posix_memalign", RELAY_ALLOCATE_INDIRECT, "b-s"},
    {"realloc", RELAY_REALLOCATE, "bs"},
    {"reallocarray", RELAY_REALLOCATE, "bns"},
    {"reallocarr", RELAY_REALLOCATE_INDIRECT, "bns"},
    {"malloc_usable_size", RELAY_MEASURE, "b"},

    /* Other names for them, which are not always at the same addresses */
    {"__libc_malloc", RELAY_ALLOCATE, "s"},
    {"__libc_valloc", RELAY_ALLOCATE, "s"},
    {"__libc_pvalloc", RELAY_ALLOCATE, "s"},
    {"_aligned_malloc", RELAY_ALLOCATE, "s"},
    {"__libc_calloc", RELAY_ALLOCATE, "ns"},
    {"__libc_memalign", RELAY_ALLOCATE, "-s"},
    {"__libc_realloc", RELAY_REALLOCATE, "bs"},
    {"__libc_free", RELAY_FREE, "b"},
    {"vfree", RELAY_FREE, "b"},
    {"__posix_memalign", RELAY_ALLOCATE_INDIRECT, "b-s"},

    /* C++'s */
    {SYMBOL_TEXT(SIZED(_Znw, )), RELAY_ALLOCATE, "s"},
    {SYMBOL_TEXT(SIZED(_Znw, RKSt9nothrow_t)), RELAY_ALLOCATE, "s"},
    {SYMBOL_TEXT(SIZED(_Znw, St11align_val_t)), RELAY_ALLOCATE, "s"},
    {SYMBOL_TEXT(SIZED(_Znw, St11align_val_tRKSt9nothrow_t)), RELAY_ALLOCATE, "s"},
    {SYMBOL_TEXT(SIZED(_Zna, )), RELAY_ALLOCATE, "s"},
    {SYMBOL_TEXT(SIZED(_Zna, RKSt9nothrow_t)), RELAY_ALLOCATE, "s"},
    {SYMBOL_TEXT(SIZED(_Zna, St11align_val_t)), RELAY_ALLOCATE, "s"},
    {SYMBOL_TEXT(SIZED(_Zna, St11align_val_tRKSt9nothrow_t)), RELAY_ALLOCATE, "s"},
    {"_ZdlPv", RELAY_FREE, "b"},
    {SYMBOL_TEXT(SIZED(_ZdlPv, )), RELAY_FREE, "b"},
    {"_ZdlPvRKSt9nothrow_t", RELAY_FREE, "b"},
    {"_ZdlPvSt11align_val_t", RELAY_FREE, "b"},
    {SYMBOL_TEXT(SIZED(_ZdlPv, St11align_val_t)), RELAY_FREE, "b"},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", RELAY_FREE, "b"},
    {"_ZdaPv", RELAY_FREE, "b"},
    {SYMBOL_TEXT(SIZED(_ZdaPv, )), RELAY_FREE, "b"},
    {"_ZdaPvRKSt9nothrow_t", RELAY_FREE, "b"},
    {"_ZdaPvSt11align_val_t", RELAY_FREE, "b"},
    {SYMBOL_TEXT(SIZED(_ZdaPv, St11align_val_t)), RELAY_FREE, "b"},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", RELAY_FREE, "b"},

    /* jemalloc's and tcmalloc's */
    {"mallocx", RELAY_ALLOCATE, "s"},
    {"tc_malloc", RELAY_ALLOCATE, "s"},
    {"tc_valloc", RELAY_ALLOCATE, "s"},
    {"tc_pvalloc", RELAY_ALLOCATE, "s"},
    {"rallocx", RELAY_REALLOCATE, "bs"},
    {"tc_realloc", RELAY_REALLOCATE, "bs"},
    {"dallocx", RELAY_FREE, "b"},
    {"sdallocx", RELAY_FREE, "b"},
    {"tc_free", RELAY_FREE, "b"},
    {"tc_cfree", RELAY_FREE, "b"},
    {"tc_free_sized", RELAY_FREE, "b"},
    {"tc_calloc", RELAY_ALLOCATE, "ns"},
    {"tc_memalign", RELAY_ALLOCATE, "-s"},
    {"tc_posix_memalign", RELAY_ALLOCATE_INDIRECT, "b-s"},

    /* mimalloc's */
    {"mi_zalloc_small", RELAY_ALLOCATE, "s"},
    {"mi_valloc", RELAY_ALLOCATE, "s"},
    {"mi_pvalloc", RELAY_ALLOCATE, "s"},
    {"mi_new", RELAY_ALLOCATE, "s"},
    {"mi_new_nothrow", RELAY_ALLOCATE, "s"},
    {"mi_new_aligned", RELAY_ALLOCATE, "s"},
    {"mi_new_aligned_nothrow", RELAY_ALLOCATE, "s"},
    {"mi_new_n", RELAY_ALLOCATE, "ns"},
    {"mi_memalign", RELAY_ALLOCATE, "-s"},
    {"mi_aligned_alloc", RELAY_ALLOCATE, "-s"},
    {"mi_posix_memalign", RELAY_ALLOCATE_INDIRECT, "b-s"},
    {"mi_new_realloc", RELAY_REALLOCATE, "bs"},
    {"mi_new_reallocn", RELAY_REALLOCATE, "bns"},
    {"mi_reallocarray", RELAY_REALLOCATE, "bns"},
    {"mi_aligned_recalloc", RELAY_REALLOCATE, "bns"},
    {"mi_aligned_offset_recalloc", RELAY_REALLOCATE, "bns"},
    {"mi_reallocarr", RELAY_REALLOCATE_INDIRECT, "bns"},
    {"mi_free", RELAY_FREE, "b"},
    {"mi_cfree", RELAY_FREE, "b"},
    {"mi_free_size", RELAY_FREE, "b"},
    {"mi_free_aligned", RELAY_FREE, "b"},
    {"mi_free_size_aligned", RELAY_FREE, "b"},
    {"mi_heap_alloc_new", RELAY_ALLOCATE, "-s"},
    {"mi_heap_alloc_new_n", RELAY_ALLOCATE, "-ns"},
    {"mi_heap_destroy", RELAY_DESTROY_HEAP, "b"},
    MIMALLOC("malloc_small", RELAY_ALLOCATE, "s"),
    MIMALLOC("mallocn", RELAY_ALLOCATE, "ns"),
    MIMALLOC("strdup", RELAY_ALLOCATE_TEXT, ""),
    MIMALLOC("strndup", RELAY_ALLOCATE_TEXT, ""),
    MIMALLOC("reallocn", RELAY_REALLOCATE, "bns"),
    MIMALLOC("reallocf", RELAY_REALLOCATE_OR_FREE, "bs"),
    MIMALLOC_ALIGNED("malloc", RELAY_ALLOCATE, "s"),
    MIMALLOC_ALIGNED("zalloc", RELAY_ALLOCATE, "s"),
    MIMALLOC_ALIGNED("calloc", RELAY_ALLOCATE, "ns"),
    MIMALLOC_ALIGNED("realloc", RELAY_REALLOCATE, "bs"),
    MIMALLOC_ALIGNED("rezalloc", RELAY_REALLOCATE, "bs"),
    MIMALLOC_ALIGNED("recalloc", RELAY_REALLOCATE, "bns"),

    /* Those of its newer releases */
    {"mi_umalloc", RELAY_ALLOCATE, "s"},
    {"mi_umalloc_aligned", RELAY_ALLOCATE, "s"},
    {"mi_umalloc_small", RELAY_ALLOCATE, "s"},
    {"mi_uzalloc_aligned", RELAY_ALLOCATE, "s"},
    {"mi_uzalloc_small", RELAY_ALLOCATE, "s"},
    {"mi_ucalloc", RELAY_ALLOCATE, "ns"},
    {"mi_urealloc", RELAY_REALLOCATE, "bs"},
    {"mi_ufree", RELAY_FREE, "b"},
    {"mi_free_small", RELAY_FREE, "b"},
    {"mi_theap_malloc", RELAY_ALLOCATE, "-s"},
    {"mi_theap_malloc_aligned", RELAY_ALLOCATE, "-s"},
    {"mi_theap_malloc_small", RELAY_ALLOCATE, "-s"},
    {"mi_theap_zalloc", RELAY_ALLOCATE, "-s"},
    {"mi_theap_zalloc_small", RELAY_ALLOCATE, "-s"},
    {"mi_theap_calloc", RELAY_ALLOCATE, "-ns"},
    {"mi_theap_realloc", RELAY_REALLOCATE, "-bs"},
    {"mi_theap_rezalloc", RELAY_REALLOCATE, "-bs"},

    {"", 0, ""},
};
// clang-format on

_Static_assert(COUNT_OF(allocator_functions) <= ALLOCATOR_FUNCTIONS_MAX, "each may be redirected");
