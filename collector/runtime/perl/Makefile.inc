libtracers_la_SOURCES += \
	collector/runtime/perl/calls.c \
	collector/runtime/perl/contexts.c \
	collector/runtime/perl/host_part.c \
	collector/runtime/perl/identify.c \
	collector/runtime/perl/interpreter.c \
	collector/runtime/perl/layouts.h \
	collector/runtime/perl/names.c \
	collector/runtime/perl/perl.h

libruntimes_la_SOURCES += collector/runtime/perl/runtime.c collector/runtime/perl/runtime.h
