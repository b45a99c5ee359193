/* Compares the tracer's table with the headers of the Python on the include path. It prints what
 * differs, and then how many things it compared. */
#include <stdio.h>

#if __has_include(<Python.h>)
#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "collector/runtime/cpython/layouts.h"

static int compared;

static void compare(size_t ours, size_t theirs, const char *what)
{
    compared++;
    if (ours != theirs)
        printf("%s is %zu, not %zu\n", what, theirs, ours);
}

#define SAME(ours, theirs) compare(ours, theirs, #theirs)
#define AT(ours, type, member) compare(ours, offsetof(type, member), #type "." #member)

static void compare_threads(const struct cpython_layout *layout)
{
    AT(PYTHON_THREAD_NEXT, PyThreadState, next);
    AT(PYTHON_THREAD_INTERPRETER, PyThreadState, interp);
    AT(layout->thread.handle, PyThreadState, thread_id);
    AT(layout->thread.tid, PyThreadState, native_thread_id);
    SAME(1, layout->thread.tid + sizeof(uint64_t) <= PYTHON_THREAD_BYTES);
    AT(offsetof(PyInterpreterState, threads.head) - 8, PyInterpreterState, threads.next_unique_id);
    SAME(layout->lists_indirect, PY_MINOR_VERSION >= 13);
#if PY_MINOR_VERSION < 13
    AT(layout->lists.first_interpreter, _PyRuntimeState, interpreters.head);
    AT(layout->lists.next_interpreter, PyInterpreterState, next);
    AT(layout->lists.first_thread, PyInterpreterState, threads.head);
    AT(layout->thread.top, PyThreadState, cframe);
    AT(layout->c_frame.frame, _PyCFrame, current_frame);
    AT(layout->c_frame.previous, _PyCFrame, previous);
    SAME(1, sizeof(PyThreadState) <= PYTHON_THREAD_BYTES_MAX);
#else
    AT(layout->lists.first_interpreter, _PyRuntimeState,
       debug_offsets.runtime_state.interpreters_head);
    AT(layout->lists.next_interpreter, _PyRuntimeState, debug_offsets.interpreter_state.next);
    AT(layout->lists.first_thread, _PyRuntimeState, debug_offsets.interpreter_state.threads_head);
    AT(PYTHON_DEBUG_FREE_THREADED, _PyRuntimeState, debug_offsets.free_threaded);
    AT(layout->thread.top, PyThreadState, current_frame);
#endif
}

static void compare_frames(const struct cpython_layout *layout)
{
    AT(layout->frame.previous, _PyInterpreterFrame, previous);
    AT(layout->frame.owner, _PyInterpreterFrame, owner);
    SAME(PYTHON_OWNED_BY_GENERATOR, FRAME_OWNED_BY_GENERATOR);
    SAME(PYTHON_OWNED_BY_C, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#if PY_MINOR_VERSION < 13
    AT(layout->frame.code, _PyInterpreterFrame, f_code);
    AT(layout->frame.instruction, _PyInterpreterFrame, prev_instr);
#else
    AT(layout->frame.code, _PyInterpreterFrame, f_executable);
    AT(layout->frame.instruction, _PyInterpreterFrame, instr_ptr);
#endif
}

static void compare_code(const struct cpython_layout *layout)
{
    AT(PYTHON_OBJECT_TYPE, PyObject, ob_type);
    AT(PYTHON_OBJECT_LENGTH, PyVarObject, ob_size);
    AT(PYTHON_CODE_FLAGS, PyCodeObject, co_flags);
    SAME(PYTHON_CODE_IS_FUNCTION, CO_OPTIMIZED);
    AT(PYTHON_CODE_FILE, PyCodeObject, co_filename);
    AT(PYTHON_CODE_NAME, PyCodeObject, co_name);
    AT(PYTHON_CODE_QUALIFIED_NAME, PyCodeObject, co_qualname);
    AT(PYTHON_CODE_LINES, PyCodeObject, co_linetable);
    AT(layout->code.first_line, PyCodeObject, co_firstlineno);
    AT(layout->code.first_traceable, PyCodeObject, _co_firsttraceable);
    AT(layout->code.instructions, PyCodeObject, co_code_adaptive);
    SAME(1, layout->code.instructions <= PYTHON_CODE_BYTES);
#if PY_MINOR_VERSION > 11
    AT(layout->code.version, PyCodeObject, co_version);
#endif
}

static uint32_t state_of(PyASCIIObject string)
{
    uint32_t state;
    memcpy(&state, &string.state, sizeof state);
    return state;
}

static void compare_strings(const struct cpython_layout *layout)
{
    AT(PYTHON_BYTES_DATA, PyBytesObject, ob_sval);
    AT(PYTHON_OBJECT_LENGTH, PyASCIIObject, length);
    AT(PYTHON_STRING_HASH, PyASCIIObject, hash);
    AT(PYTHON_STRING_STATE, PyASCIIObject, state);
    SAME(layout->string.ascii_data, sizeof(PyASCIIObject));
    SAME(layout->string.compact_data, sizeof(PyCompactUnicodeObject));
    AT(layout->string.compact_data, PyUnicodeObject, data);
    SAME(7 << PYTHON_STRING_KIND_SHIFT, state_of((PyASCIIObject){.state.kind = 7}));
    SAME(PYTHON_STRING_COMPACT, state_of((PyASCIIObject){.state.compact = 1}));
    SAME(PYTHON_STRING_ASCII, state_of((PyASCIIObject){.state.ascii = 1}));
}

int main(void)
{
    for (size_t i = 0; i < sizeof cpython_layouts / sizeof *cpython_layouts; i++) {
        if (cpython_layouts[i].minor != PY_MINOR_VERSION)
            continue;
        compare_threads(&cpython_layouts[i]);
        compare_frames(&cpython_layouts[i]);
        compare_code(&cpython_layouts[i]);
        compare_strings(&cpython_layouts[i]);
    }
    printf("%d\n", compared);
    return 0;
}
#else
int main(void)
{
    return puts("Python.h is missing") >= 0;
}
#endif
