# What also runs on a host's threads. Users also link libchannel.la and libbase.la.
noinst_LTLIBRARIES += libtracers.la
libtracers_la_SOURCES = \
	collector/runtime/cpython/cpython.h \
	collector/runtime/cpython/identify.c \
	collector/runtime/cpython/layouts.h \
	collector/runtime/cpython/notes.c \
	collector/runtime/cpython/text.c \
	collector/runtime/cpython/threads.c \
	collector/runtime/cpython/trace.c \
	collector/runtime/tracers.c collector/runtime/tracers.h

# Users also link libtracers.la and libunwinder.la.
noinst_LTLIBRARIES += libruntimes.la
libruntimes_la_SOURCES = \
	collector/runtime/cpython/names.c \
	collector/runtime/cpython/runtime.c collector/runtime/cpython/runtime.h \
	collector/runtime/frame_text.c collector/runtime/frame_text.h \
	collector/runtime/generated/code_map.c collector/runtime/generated/code_map.h \
	collector/runtime/generated/gdb_jit.c collector/runtime/generated/gdb_jit.h \
	collector/runtime/generated/gdb_object.c collector/runtime/generated/gdb_object.h \
	collector/runtime/generated/perf_map.c collector/runtime/generated/perf_map.h \
	collector/runtime/generated/runtime.c collector/runtime/generated/runtime.h \
	collector/runtime/generated/sample_time.h \
	collector/runtime/runtime.h \
	collector/runtime/runtimes.c collector/runtime/runtimes.h \
	collector/runtime/symbol_search.c collector/runtime/symbol_search.h

EXTRA_DIST += examples/toy_interpreter.c
