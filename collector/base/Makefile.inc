noinst_LTLIBRARIES += libbase.la
libbase_la_SOURCES = \
	collector/base/buffer.c collector/base/buffer.h \
	collector/base/clock.h \
	collector/base/common.h \
	collector/base/counters.c collector/base/counters.h \
	collector/base/frame.c collector/base/frame.h \
	collector/base/kind.h

include collector/base/settings.inc
