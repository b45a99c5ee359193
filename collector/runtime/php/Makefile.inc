libtracers_la_SOURCES += \
	collector/runtime/php/calls.c \
	collector/runtime/php/functions.c \
	collector/runtime/php/host_part.c \
	collector/runtime/php/layouts.h \
	collector/runtime/php/php.h

libruntimes_la_SOURCES += \
	collector/runtime/php/jit.c collector/runtime/php/jit.h \
	collector/runtime/php/runtime.c collector/runtime/php/runtime.h
