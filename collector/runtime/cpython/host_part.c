#include "collector/runtime/cpython/runtime.h"

#include "collector/runtime/cpython/cpython.h"
#include "collector/runtime/tracers.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#pragma GCC visibility push(default)
extern const char Py_Version[] __attribute__((weak));
extern const char _PyRuntime[] __attribute__((weak));
extern const char PyCode_Type[] __attribute__((weak));
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static struct cpython_hints hints LARGE_VARIABLE;

static bool find_linked(uint64_t symbols[RUNTIME_SYMBOLS_MAX], struct runtime_load *load)
{
    char unsupported[PYTHON_UNSUPPORTED_MAX];
    if (!Py_Version)
        return false;
    symbols[PYTHON_EVAL] = (uintptr_t)Py_Version; /* any address in it will do */
    symbols[PYTHON_VERSION] = (uintptr_t)Py_Version;
    symbols[PYTHON_RUNTIME] = (uintptr_t)_PyRuntime;
    symbols[PYTHON_CODE_TYPE] = (uintptr_t)PyCode_Type;
    return cpython_identify((struct process_memory){.tid = gettid()}, symbols, load, unsupported);
}

static enum pprofd_trace_result trace(const struct runtime_load *load, struct note_slot *notes,
                                      struct pprofd_trace *request)
{
    tracers_read_ahead(request);
    struct cpython python;
    cpython_from_load(&python, load, notes, &hints);
    return cpython_trace(&python, request);
}

const struct host_part cpython_host_part = {.find_linked = find_linked, .trace = trace};
