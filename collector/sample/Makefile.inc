noinst_LTLIBRARIES += libsample.la
libsample_la_SOURCES = \
	collector/sample/account.c collector/sample/account.h \
	collector/sample/ask.c collector/sample/ask.h \
	collector/sample/capture.c collector/sample/capture.h \
	collector/sample/census.c collector/sample/census.h \
	collector/sample/collection.h \
	collector/sample/compose.c collector/sample/compose.h \
	collector/sample/cpu.c \
	collector/sample/drain.c collector/sample/drain.h \
	collector/sample/dump.c collector/sample/dump.h \
	collector/sample/fast.c collector/sample/fast.h \
	collector/sample/fast_events.h \
	collector/sample/fast_handler.c \
	collector/sample/freeze.c collector/sample/freeze.h \
	collector/sample/handler.c collector/sample/handler.h \
	collector/sample/kept.c collector/sample/kept.h \
	collector/sample/labels.c collector/sample/labels.h \
	collector/sample/look.c collector/sample/look.h \
	collector/sample/sample.c collector/sample/sample.h \
	collector/sample/source.h \
	collector/sample/thread_life.c collector/sample/thread_life.h \
	collector/sample/threadcreate.c collector/sample/threadcreate.h \
	collector/sample/threads.c collector/sample/threads.h \
	collector/sample/timers.c collector/sample/timers.h \
	collector/sample/wall.c collector/sample/wall.h

# Reads the sleeping threads of any process. Users also link libunwinder.la and libbase.la.
noinst_LTLIBRARIES += libsleeper.la
libsleeper_la_SOURCES = \
	collector/sample/frame_pointer.c \
	collector/sample/link_register.h \
	collector/sample/sleeper.c collector/sample/sleeper.h collector/sample/sleeper_private.h \
	collector/sample/sleeper_arch.h \
	collector/sample/task.c collector/sample/task.h
if AARCH64
libsleeper_la_SOURCES += collector/sample/link_register_aarch64.c collector/sample/sleeper_aarch64.c
else
libsleeper_la_SOURCES += collector/sample/link_register_x86_64.c collector/sample/sleeper_x86_64.c
endif

collector/sample/syscall_names.h: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && echo '#include <sys/syscall.h>' | $(CPP_FOR_NAMES) | \
		sed -n 's/^#define SYS_\([a-z0-9_]*\) .*/[SYS_\1] = "\1",/p' > $@
CPP_FOR_NAMES = $(CC) $(CPPFLAGS) -E -dM -x c -
BUILT_SOURCES += collector/sample/syscall_names.h
CLEANFILES += collector/sample/syscall_names.h
