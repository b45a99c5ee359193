# Users also link libbase.la.
noinst_LTLIBRARIES += libnamespace.la
libnamespace_la_SOURCES = \
	collector/embedded/namespace/heap.c collector/embedded/namespace/heap.h \
	collector/embedded/namespace/imports.h \
	collector/embedded/namespace/loader.c collector/embedded/namespace/loader.h

pkglib_LTLIBRARIES += namespace.la
namespace_la_SOURCES = collector/embedded/namespace/main.c $(compiler_support)
namespace_la_CFLAGS = $(AM_CFLAGS) -ffreestanding
namespace_la_LDFLAGS = $(MODULE_LDFLAGS) -Wc,-nostdlib
