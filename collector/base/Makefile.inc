noinst_LTLIBRARIES += libbase.la
libbase_la_SOURCES = \
	collector/base/buffer.c collector/base/buffer.h \
	collector/base/clock.h \
	collector/base/common.h \
	collector/base/counters.c collector/base/counters.h \
	collector/base/frame.c collector/base/frame.h \
	collector/base/kind.h \
	collector/base/lock.c collector/base/lock.h \
	collector/base/proc.c collector/base/proc.h \
	collector/base/raw_syscall.h \
	collector/base/raw_syscall_aarch64.h collector/base/raw_syscall_x86_64.h \
	collector/base/ring.h \
	collector/base/say.c collector/base/say.h \
	collector/base/signal_stack.h \
	collector/base/thread_start.h

include collector/base/settings.inc
