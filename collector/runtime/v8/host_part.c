#include "collector/runtime/v8/runtime.h"

#include "collector/runtime/v8/trace.h"

#pragma GCC visibility push(default)
extern const int v8_major __asm__(V8_MAJOR_NAME) __attribute__((weak));
extern const int v8_minor __asm__(V8_MINOR_NAME) __attribute__((weak));
extern const int v8_tagged_size __asm__(V8_TAGGED_SIZE_NAME) __attribute__((weak));
extern const int v8_function_shared __asm__(V8_FUNCTION_SHARED_NAME) __attribute__((weak));
extern const int v8_shared_flags __asm__(V8_SHARED_FLAGS_NAME) __attribute__((weak));
#pragma GCC visibility pop

static bool find_linked(uint64_t symbols[RUNTIME_SYMBOLS_MAX], struct runtime_load *load)
{
    if (!&v8_major)
        return false;
    symbols[V8_MAJOR] = (uintptr_t)&v8_major;
    symbols[V8_MINOR] = (uintptr_t)&v8_minor;
    symbols[V8_TAGGED_SIZE] = (uintptr_t)&v8_tagged_size;
    symbols[V8_FUNCTION_SHARED] = (uintptr_t)&v8_function_shared;
    symbols[V8_SHARED_FLAGS] = (uintptr_t)&v8_shared_flags;
    return v8_identify((struct process_memory){.tid = gettid()}, symbols, (struct v8_load *)load);
}

static enum pprofd_trace_result trace(const struct runtime_load *load, struct note_slot *notes,
                                      struct pprofd_trace *request)
{
    (void)notes;
    return v8_trace((const struct v8_load *)load, request);
}

const struct host_part v8_host_part = {.find_linked = find_linked, .trace = trace};
