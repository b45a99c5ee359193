/* Compares the tracer's table with the headers of the Python on the include path. It prints what
 * differs, and then how many things it compared. */
#include <stdio.h>

#if __has_include(<Python.h>)
#define Py_BUILD_CORE
#include <Python.h>
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_moduleobject.h>
#include <internal/pycore_object.h>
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
#define IN_OBJECT(ours, type, member) AT((ours) + layout->head, type, member)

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
    IN_OBJECT(PYTHON_OBJECT_TYPE, PyObject, ob_type);
    IN_OBJECT(PYTHON_OBJECT_LENGTH, PyVarObject, ob_size);
    IN_OBJECT(PYTHON_CODE_FLAGS, PyCodeObject, co_flags);
    SAME(PYTHON_CODE_IS_FUNCTION, CO_OPTIMIZED);
    IN_OBJECT(PYTHON_CODE_FILE, PyCodeObject, co_filename);
    IN_OBJECT(PYTHON_CODE_NAME, PyCodeObject, co_name);
    IN_OBJECT(PYTHON_CODE_QUALIFIED_NAME, PyCodeObject, co_qualname);
    IN_OBJECT(PYTHON_CODE_LINES, PyCodeObject, co_linetable);
    IN_OBJECT(layout->code.first_line, PyCodeObject, co_firstlineno);
    IN_OBJECT(layout->code.first_traceable, PyCodeObject, _co_firsttraceable);
    IN_OBJECT(layout->code.instructions, PyCodeObject, co_code_adaptive);
    SAME(1, layout->code.instructions <= PYTHON_CODE_BYTES);
#if PY_MINOR_VERSION > 11
    IN_OBJECT(layout->code.version, PyCodeObject, co_version);
#endif
#ifdef Py_GIL_DISABLED
    AT(PYTHON_THREADED_LOCAL_COUNT, PyObject, ob_ref_local);
    AT(layout->head, PyObject, ob_ref_shared);
    SAME(PYTHON_THREADED_SHARED_SHIFT, _Py_REF_SHARED_SHIFT);
#if PY_MINOR_VERSION >= 14
    IN_OBJECT(layout->code.copies, PyCodeObject, co_tlbc);
    AT(layout->frame.copy, _PyInterpreterFrame, tlbc_index);
    AT(PYTHON_COPIES_ENTRIES, _PyCodeArray, entries);
#endif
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
    IN_OBJECT(PYTHON_BYTES_DATA, PyBytesObject, ob_sval);
    IN_OBJECT(PYTHON_OBJECT_LENGTH, PyASCIIObject, length);
    IN_OBJECT(PYTHON_STRING_HASH, PyASCIIObject, hash);
    IN_OBJECT(PYTHON_STRING_STATE, PyASCIIObject, state);
    SAME(layout->string.ascii_data + layout->head, sizeof(PyASCIIObject));
    SAME(layout->string.compact_data + layout->head, sizeof(PyCompactUnicodeObject));
    IN_OBJECT(layout->string.compact_data, PyUnicodeObject, data);
    const int shift = layout->string.state_shift;
    SAME(PYTHON_STRING_KIND << shift, state_of((PyASCIIObject){.state.kind = 7}));
    SAME(PYTHON_STRING_COMPACT << shift, state_of((PyASCIIObject){.state.compact = 1}));
    SAME(PYTHON_STRING_ASCII << shift, state_of((PyASCIIObject){.state.ascii = 1}));
}

static void compare_attributes(const struct cpython_layout *layout)
{
    IN_OBJECT(PYTHON_MODULE_DICT, PyModuleObject, md_dict);
    IN_OBJECT(PYTHON_TYPE_BASIC_SIZE, PyTypeObject, tp_basicsize);
    IN_OBJECT(PYTHON_TYPE_FLAGS, PyTypeObject, tp_flags);
    IN_OBJECT(layout->cached_keys, PyHeapTypeObject, ht_cached_keys);
    IN_OBJECT(PYTHON_DICT_KEYS, PyDictObject, ma_keys);
    IN_OBJECT(PYTHON_DICT_VALUES, PyDictObject, ma_values);
    AT(PYTHON_KEYS_LOG_INDEX_BYTES, PyDictKeysObject, dk_log2_index_bytes);
    AT(PYTHON_KEYS_KIND, PyDictKeysObject, dk_kind);
    AT(PYTHON_KEYS_COUNT, PyDictKeysObject, dk_nentries);
    AT(PYTHON_KEYS_INDICES, PyDictKeysObject, dk_indices);
    SAME(PYTHON_KEYS_GENERAL, DICT_KEYS_GENERAL);
    SAME(PYTHON_TYPE_MANAGED_DICT, Py_TPFLAGS_MANAGED_DICT);
#if PY_MINOR_VERSION == 11
    AT(layout->modules, PyInterpreterState, modules);
    IN_OBJECT(PYTHON_INTEGER_DIGITS, PyLongObject, ob_digit);
#elif PY_MINOR_VERSION == 12
    AT(layout->modules, PyInterpreterState, imports.modules);
#else
    AT(layout->modules, _PyRuntimeState, debug_offsets.interpreter_state.imports_modules);
    AT(PYTHON_VALUES_VALID, PyDictValues, valid);
    IN_OBJECT(PYTHON_INTEGER_DIGITS, PyLongObject, long_value.ob_digit);
    SAME(PYTHON_TYPE_INLINE_VALUES, Py_TPFLAGS_INLINE_VALUES);
    SAME((size_t)layout->managed_dict, (size_t)MANAGED_DICT_OFFSET);
#endif
}

int main(void)
{
    for (size_t i = 0; i < sizeof cpython_layouts / sizeof *cpython_layouts; i++) {
        if (cpython_layouts[i].minor != PY_MINOR_VERSION ||
            cpython_layouts[i].head != sizeof(PyObject) - 2 * sizeof(void *))
            continue;
        compare_threads(&cpython_layouts[i]);
        compare_frames(&cpython_layouts[i]);
        compare_code(&cpython_layouts[i]);
        compare_strings(&cpython_layouts[i]);
        compare_attributes(&cpython_layouts[i]);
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
