/* OpenTelemetry's thread context, as an SDK publishes it. With DEFINES_ONLY or USES_ONLY, the
 * variable and its use are in different files. */
#include <stddef.h>

#ifdef USES_ONLY
extern
#endif
    _Thread_local const void *volatile otel_thread_ctx_v1;

#ifndef USES_ONLY
/* So that the variable is not all of its block. */
_Thread_local _Alignas(64) char other_variable[72] = {1};
#endif

#ifndef DEFINES_ONLY
void context_attach(const void *record);
void context_attach(const void *record)
{
    otel_thread_ctx_v1 = record;
}
#endif
