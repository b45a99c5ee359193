#include "collector/capture/preload/sanitizers.h"

#include "collector/base/common.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#define OPTIONAL EXPORT __attribute__((weak))

OPTIONAL void __tsan_init(void);
OPTIONAL void __msan_scoped_disable_interceptor_checks(void);
OPTIONAL void __msan_scoped_enable_interceptor_checks(void);
OPTIONAL void AnnotateIgnoreWritesBegin(const char *file, int line);
OPTIONAL void AnnotateIgnoreWritesEnd(const char *file, int line);
EXPORT void *__tls_get_addr(void *index);

static enum sanitizer look_for_one(void)
{
    if (__tsan_init)
        return SANITIZER_THREAD;
    if (__msan_scoped_disable_interceptor_checks)
        return SANITIZER_MEMORY;
    /* Every sanitizer replaces this function of the dynamic linker's, and nothing else does. */
    Dl_info owner;
    const uintptr_t linker = getauxval(AT_BASE);
    return linker && dladdr((const void *)__tls_get_addr, &owner) &&
                   (uintptr_t)owner.dli_fbase != linker
               ? SANITIZER_OTHER
               : SANITIZER_NONE;
}

enum sanitizer sanitizers_find(void)
{
    static _Atomic int found = -1;
    if (found < 0)
        found = (int)look_for_one();
    return (enum sanitizer)found;
}

void sanitizers_pause(void)
{
    if (__msan_scoped_disable_interceptor_checks)
        __msan_scoped_disable_interceptor_checks();
    /* ThreadSanitizer then ignores reads as well. */
    if (__tsan_init && AnnotateIgnoreWritesBegin)
        AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
}

void sanitizers_resume(void)
{
    if (__msan_scoped_enable_interceptor_checks)
        __msan_scoped_enable_interceptor_checks();
    if (__tsan_init && AnnotateIgnoreWritesEnd)
        AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}

/* AddressSanitizer's shared runtime exits if another library comes before it, lest that hide its
 * wrappers. Ours all call the next definition. */
EXPORT const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
