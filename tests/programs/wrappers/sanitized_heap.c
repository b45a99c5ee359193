/* For the library's sanitized builds. A sanitizer's runtime calls malloc before it can run
 * instrumented code, so a block that is sampled then must go no further. */
#include "collector/capture/heap.h"

/* Unless it is volatile, the compiler runs the constructor itself, and it starts out true. */
static volatile bool runtime_is_ready;

__attribute__((constructor)) static void notice_runtime(void)
{
    runtime_is_ready = true;
}

__typeof__(heap_add) __real_heap_add, __wrap_heap_add;

__attribute__((no_sanitize("address", "thread"))) void
__wrap_heap_add(const struct reporter *reporter, uintptr_t address, size_t size,
                struct weight weight)
{
    if (runtime_is_ready)
        __real_heap_add(reporter, address, size, weight);
}
