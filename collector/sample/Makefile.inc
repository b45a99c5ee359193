noinst_LTLIBRARIES += libsample.la
libsample_la_SOURCES = \
	collector/sample/capture.c collector/sample/capture.h \
	collector/sample/census.c collector/sample/census.h \
	collector/sample/collection.h \
	collector/sample/compose.c collector/sample/compose.h \
	collector/sample/labels.c collector/sample/labels.h \
	collector/sample/cpu.c \
	collector/sample/drain.c collector/sample/drain.h \
	collector/sample/fast.c collector/sample/fast.h \
	collector/sample/fast_events.h collector/sample/fast_handler.c \
	collector/sample/handler.c collector/sample/handler.h \
	collector/sample/sample.h \
	collector/sample/source.h \
	collector/sample/thread_life.c collector/sample/thread_life.h \
	collector/sample/threads.c collector/sample/threads.h \
	collector/sample/timers.c collector/sample/timers.h
