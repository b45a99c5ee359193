include_HEADERS += collector/pprofd.h

lib_LTLIBRARIES += libpprofd.la
libpprofd_la_SOURCES = \
	collector/preload/confinement.c \
	collector/preload/exec.c \
	collector/preload/fork.c collector/preload/fork.h \
	collector/preload/loader.c \
	collector/preload/masks.c \
	collector/preload/notifications.c \
	collector/preload/overflow.c \
	collector/preload/real.c collector/preload/real.h \
	collector/preload/signal_stacks.c \
	collector/preload/signals.c collector/preload/signals.h \
	collector/preload/seccomp.c collector/preload/seccomp.h \
	collector/preload/sigwait.c \
	collector/preload/start.c \
	collector/preload/state.h \
	collector/preload/threads.c collector/preload/threads.h
libpprofd_la_LIBADD = libbase.la
libpprofd_la_LDFLAGS = $(HOSTED_LDFLAGS) -version-info 0:0:0 -Wl,-Bsymbolic-functions \
	-Wl,--gc-sections -Wl,--version-script=$(srcdir)/collector/preload/libpprofd.map
EXTRA_libpprofd_la_DEPENDENCIES = collector/preload/libpprofd.map

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = pprofd.pc
pprofd.pc: collector/preload/pprofd.pc.in Makefile
	$(AM_V_GEN)sed -e 's|@libdir[@]|$(libdir)|' -e 's|@includedir[@]|$(includedir)|' \
		-e 's|@VERSION[@]|$(VERSION)|' $(srcdir)/collector/preload/pprofd.pc.in > $@

CLEANFILES += pprofd.pc
EXTRA_DIST += collector/preload/libpprofd.map collector/preload/pprofd.pc.in

include collector/waits.inc
include collector/heap.inc
include collector/runtimes.inc
