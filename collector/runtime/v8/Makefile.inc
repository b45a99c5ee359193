libtracers_la_SOURCES += \
	collector/runtime/v8/frames.h \
	collector/runtime/v8/host_part.c \
	collector/runtime/v8/trace.c collector/runtime/v8/trace.h \
	collector/runtime/v8/versions.c collector/runtime/v8/versions.h

libruntimes_la_SOURCES += \
	collector/runtime/v8/builtins.c collector/runtime/v8/builtins.h \
	collector/runtime/v8/code.c collector/runtime/v8/code.h \
	collector/runtime/v8/functions.c collector/runtime/v8/functions.h \
	collector/runtime/v8/heap.c collector/runtime/v8/heap.h \
	collector/runtime/v8/layout.c collector/runtime/v8/layout.h \
	collector/runtime/v8/naming.c \
	collector/runtime/v8/places.c collector/runtime/v8/places.h \
	collector/runtime/v8/positions.c collector/runtime/v8/positions.h \
	collector/runtime/v8/records.c collector/runtime/v8/records.h \
	collector/runtime/v8/runtime.c collector/runtime/v8/runtime.h \
	collector/runtime/v8/scripts.c collector/runtime/v8/scripts.h \
	collector/runtime/v8/step.c collector/runtime/v8/step.h \
	collector/runtime/v8/stepper.h
