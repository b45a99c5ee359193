noinst_LTLIBRARIES += libbase.la
libbase_la_SOURCES = \
	collector/base/access.c collector/base/access.h \
	collector/base/arch.h \
	collector/base/buffer.c collector/base/buffer.h \
	collector/base/clock.h \
	collector/base/common.h \
	collector/base/explain.c collector/base/explain.h \
	collector/base/instant.c collector/base/instant.h \
	collector/base/libc.h \
	collector/base/listen.c collector/base/listen.h \
	collector/base/lock.c collector/base/lock.h \
	collector/base/time_budget.h \
	collector/base/own_memory.h \
	collector/base/pages.c collector/base/pages.h \
	collector/base/parse.c collector/base/parse.h \
	collector/base/preload_form.c collector/base/preload_form.h \
	collector/base/proc.c collector/base/proc.h \
	collector/base/program_file.c collector/base/program_file.h \
	collector/base/public.h \
	collector/base/raw_syscall.h collector/base/raw_syscall_64.h \
	collector/base/runtime_dir.c collector/base/runtime_dir.h \
	collector/base/say.c collector/base/say.h \
	collector/base/settings.c collector/base/settings.h \
	collector/base/signal_context.h \
	collector/base/task_wait.h \
	collector/base/valgrind.h

# For the libraries that are loaded into a host without libbase.la.
if ARM
compiler_support = collector/base/arm/personality.c
else
compiler_support =
endif
libbase_la_SOURCES += $(compiler_support)

EXTRA_DIST += $(foreach arch,$(ARCHITECTURES), \
	$(addprefix collector/base/$(arch)/,machine.h raw_syscall.h signal_context.h))
