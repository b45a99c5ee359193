libfile_namers_la_SOURCES += \
	collector/runtime/go/file.c collector/runtime/go/file.h \
	collector/runtime/go/names.c collector/runtime/go/names.h \
	collector/runtime/go/table.c collector/runtime/go/table.h

if !ARM
libtracers_la_SOURCES += \
	collector/runtime/go/host_part.c \
	collector/runtime/go/stacks.c collector/runtime/go/stacks.h

libruntimes_la_SOURCES += \
	collector/runtime/go/chain.c \
	collector/runtime/go/module.h \
	collector/runtime/go/rules.c \
	collector/runtime/go/runtime.c collector/runtime/go/runtime.h \
	collector/runtime/go/skipped_caller.c
endif
