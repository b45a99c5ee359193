/* A process that asks to be traced, as a debugger's child does, stops at every signal until its
 * parent says otherwise. So it gets no more of ours, and the program that it executes no library.
 */
#include "collector/capture/preload/signals.h"
#include "collector/capture/profiling.h"
#include "collector/capture/timers.h"

#include <stdarg.h>

#ifdef __GLIBC__
typedef enum __ptrace_request ptrace_request;
#else
typedef int ptrace_request;
#endif

static void stop_signalling(void)
{
    QUIETLY;
    if (!is_confined())
        library.traced_pid = getpid();
    if (!profiled_freely())
        return;
    profiling_lose_signal(&library.registry);
    timers_stop_all(&library.registry);
    overflow_pause_events();
}

EXPORT long ptrace(ptrace_request request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    const pid_t pid = va_arg(arguments, pid_t);
    void *const address = va_arg(arguments, void *);
    void *const data = va_arg(arguments, void *);
    va_end(arguments);
    if (request == PTRACE_TRACEME)
        stop_signalling();
    return REAL(ptrace)(request, pid, address, data);
}
