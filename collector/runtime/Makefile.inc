libsample_la_SOURCES += \
	collector/runtime/code_map.c collector/runtime/code_map.h \
	collector/runtime/cpython.c collector/runtime/cpython.h \
	collector/runtime/cpython_layouts.h \
	collector/runtime/cpython_names.c \
	collector/runtime/cpython_notes.c \
	collector/runtime/cpython_private.h \
	collector/runtime/cpython_text.c \
	collector/runtime/cpython_threads.c \
	collector/runtime/cpython_trace.c \
	collector/runtime/frame_text.c collector/runtime/frame_text.h \
	collector/runtime/gdb_jit.c collector/runtime/gdb_jit.h \
	collector/runtime/gdb_object.c collector/runtime/gdb_object.h \
	collector/runtime/generated.c collector/runtime/generated.h \
	collector/runtime/perf_map.c collector/runtime/perf_map.h \
	collector/runtime/sample_time.h \
	collector/runtime/symbol_search.c collector/runtime/symbol_search.h \
	collector/runtime/tracers.c collector/runtime/tracers.h

EXTRA_DIST += examples/toy_interpreter.c
