include_HEADERS += collector/pprofd_waits.h

# Reads the sleeping threads of any process. Users also link libunwinder.la and libbase.la.
noinst_LTLIBRARIES += libsleeper.la
libsleeper_la_SOURCES = \
	collector/sample/frame_pointer.c \
	collector/sample/function_range.c collector/sample/function_range.h \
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

libsample_la_SOURCES += \
	collector/sample/account.c collector/sample/account.h \
	collector/sample/ask.c collector/sample/ask.h \
	collector/sample/dump.c collector/sample/dump.h \
	collector/sample/freeze.c collector/sample/freeze.h \
	collector/sample/kept.c collector/sample/kept.h \
	collector/sample/look.c collector/sample/look.h \
	collector/sample/threadcreate.c collector/sample/threadcreate.h \
	collector/sample/wall.c collector/sample/wall.h
agent_la_SOURCES += \
	collector/agent/backtrace.c collector/agent/backtrace.h \
	collector/agent/exports.c collector/agent/exports.h \
	collector/agent/waits.c \
	collector/agent/waits_module.c collector/agent/waits_module.h
agent_la_LIBADD += libsleeper.la
libpprofd_la_SOURCES += collector/preload/waits.c collector/preload/waits.h
libbase_la_SOURCES += collector/base/label_sets.c collector/base/label_sets.h

dist_man_MANS += \
	man/pprofd_backtrace.3 \
	man/pprofd_freeze.3 \
	man/pprofd_label_set.3 \
	man/pprofd_labels_restore.3 \
	man/pprofd_labels_save.3 \
	man/pprofd_thaw.3 \
	man/pprofd_write_profile.3
