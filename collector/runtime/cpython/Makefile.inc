libtracers_la_SOURCES += \
	collector/runtime/cpython/code.c \
	collector/runtime/cpython/cpython.h \
	collector/runtime/cpython/host_part.c \
	collector/runtime/cpython/identify.c \
	collector/runtime/cpython/layouts.h \
	collector/runtime/cpython/text.c \
	collector/runtime/cpython/threads.c \
	collector/runtime/cpython/trace.c

libruntimes_la_SOURCES += \
	collector/runtime/cpython/names.c \
	collector/runtime/cpython/objects.c collector/runtime/cpython/objects.h \
	collector/runtime/cpython/runtime.c collector/runtime/cpython/runtime.h \
	collector/runtime/cpython/thread_names.c collector/runtime/cpython/thread_names.h
