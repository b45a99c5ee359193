# What also runs on a host's threads. Users also link libwalker.la, libchannel.la and libbase.la.
noinst_LTLIBRARIES += libtracers.la
libtracers_la_SOURCES = \
	collector/runtime/batch.c collector/runtime/batch.h \
	collector/runtime/built_ins.h \
	collector/runtime/host_parts.c \
	collector/runtime/noted_names.c collector/runtime/noted_names.h \
	collector/runtime/notes.c collector/runtime/notes.h \
	collector/runtime/own_stack.h \
	collector/runtime/read_ahead.c collector/runtime/read_ahead.h \
	collector/runtime/tracers.c collector/runtime/tracers.h

# What reads files, for the symbolizer too. Users also link libbase.la.
noinst_LTLIBRARIES += libfile_namers.la
libfile_namers_la_SOURCES = collector/runtime/file_namers.c collector/runtime/file_namers.h

# Users also link libfile_namers.la, libtracers.la and libunwinder.la.
noinst_LTLIBRARIES += libruntimes.la
libruntimes_la_SOURCES = \
	collector/runtime/entries.c collector/runtime/entries.h \
	collector/runtime/finding.c collector/runtime/finding.h \
	collector/runtime/frame_text.c collector/runtime/frame_text.h \
	collector/runtime/loop_code.c collector/runtime/loop_code.h \
	collector/runtime/noted_tracer.c collector/runtime/noted_tracer.h \
	collector/runtime/memory_reader.c collector/runtime/memory_reader.h \
	collector/runtime/runtime.h \
	collector/runtime/runtimes.c collector/runtime/runtimes.h \
	collector/runtime/symbol_search.c collector/runtime/symbol_search.h \
	collector/runtime/unproven.c collector/runtime/unproven.h

include collector/runtime/generated/Makefile.inc
include collector/runtime/go/Makefile.inc
# These know the layouts of 64-bit processes alone.
if !ARM
include collector/runtime/cpython/Makefile.inc
include collector/runtime/hotspot/Makefile.inc
include collector/runtime/luajit/Makefile.inc
include collector/runtime/perl/Makefile.inc
include collector/runtime/php/Makefile.inc
include collector/runtime/v8/Makefile.inc
include collector/runtime/ruby/Makefile.inc
endif

EXTRA_DIST += examples/toy_interpreter.c $(ARCHITECTURES:%=collector/runtime/%/proven.h)
