#include "collector/runtime/perl/runtime.h"

#include "collector/runtime/perl/perl.h"
#include "collector/runtime/tracers.h"

#include <dlfcn.h>

#pragma GCC visibility push(default)
extern const char Perl_runops_standard[] __attribute__((weak));
extern const char Perl_runops_debug[] __attribute__((weak));
extern const char PL_version[] __attribute__((weak));
extern const char PL_curinterp[] __attribute__((weak));
extern const char PL_thr_key[] __attribute__((weak));
extern const char PL_ppaddr[] __attribute__((weak));
#pragma GCC visibility pop

static bool find_linked(uint64_t symbols[RUNTIME_SYMBOLS_MAX], struct runtime_load *load)
{
    uint8_t version;
    if (!Perl_runops_standard)
        return false;
    symbols[PERL_LOOP] = (uintptr_t)Perl_runops_standard;
    symbols[PERL_DEBUGGING_LOOP] = (uintptr_t)Perl_runops_debug;
    symbols[PERL_MINOR_VERSION] = (uintptr_t)PL_version;
    symbols[PERL_FIRST_INTERPRETER] = (uintptr_t)PL_curinterp;
    symbols[PERL_THREAD_KEY] = (uintptr_t)PL_thr_key;
    symbols[PERL_OPS] = (uintptr_t)PL_ppaddr;
    /* A reference would tie the library to a private version of glibc's symbols. */
    symbols[PERL_THREAD_VALUES] = (uintptr_t)dlsym(RTLD_DEFAULT, PERL_THREAD_VALUES_NAME);
    if (!symbols[PERL_THREAD_VALUES])
        (void)dlerror();
    return perl_identify((struct process_memory){.tid = gettid()}, symbols, load, &version);
}

static enum pprofd_trace_result trace(const struct runtime_load *load, struct note_slot *notes,
                                      struct pprofd_trace *request)
{
    tracers_read_ahead(request);
    return perl_trace((const struct perl_load *)load, notes, request);
}

const struct host_part perl_host_part = {.find_linked = find_linked, .trace = trace};
