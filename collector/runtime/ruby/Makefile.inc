libtracers_la_SOURCES += \
	collector/runtime/ruby/code.c collector/runtime/ruby/code.h \
	collector/runtime/ruby/context.c \
	collector/runtime/ruby/host_part.c \
	collector/runtime/ruby/identify.c \
	collector/runtime/ruby/layouts.h \
	collector/runtime/ruby/objects.c collector/runtime/ruby/objects.h \
	collector/runtime/ruby/placing.c \
	collector/runtime/ruby/ruby.h \
	collector/runtime/ruby/trace.c

libruntimes_la_SOURCES += \
	collector/runtime/ruby/classes.c collector/runtime/ruby/classes.h \
	collector/runtime/ruby/globals.c collector/runtime/ruby/globals.h \
	collector/runtime/ruby/jit.c collector/runtime/ruby/jit.h \
	collector/runtime/ruby/names.c collector/runtime/ruby/names.h \
	collector/runtime/ruby/runtime.c collector/runtime/ruby/runtime.h
