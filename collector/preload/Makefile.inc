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
	collector/preload/reports.c collector/preload/reports.h \
	collector/preload/runtimes.c \
	collector/preload/seccomp.c collector/preload/seccomp.h \
	collector/preload/signal_stacks.c \
	collector/preload/signals.c collector/preload/signals.h \
	collector/preload/sigwait.c \
	collector/preload/start.c \
	collector/preload/state.h \
	collector/preload/threads.c collector/preload/threads.h \
	collector/preload/waits.c collector/preload/waits.h
libpprofd_la_LIBADD = liblive.la libbase.la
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

# They find libpprofd.so beside them, whether or not it is preloaded too.
WRAPPER_LDFLAGS = $(HOSTED_LDFLAGS) -avoid-version -Wl,-rpath,'$$ORIGIN'

lib_LTLIBRARIES += libpprofd-heap.la
libpprofd_heap_la_SOURCES = \
	collector/preload/allocator.h \
	collector/preload/allocator_c.c \
	collector/preload/allocator_cxx.c \
	collector/preload/allocator_extensions.c
libpprofd_heap_la_LIBADD = liblive.la libpprofd.la
libpprofd_heap_la_LDFLAGS = $(WRAPPER_LDFLAGS)

lib_LTLIBRARIES += libpprofd-locks.la
libpprofd_locks_la_SOURCES = collector/preload/locks.c
libpprofd_locks_la_LIBADD = libpprofd.la
libpprofd_locks_la_LDFLAGS = $(WRAPPER_LDFLAGS) \
	-Wl,--version-script=$(srcdir)/collector/preload/locks_$(host_cpu).map
EXTRA_libpprofd_locks_la_DEPENDENCIES = collector/preload/locks_$(host_cpu).map
EXTRA_DIST += collector/preload/locks_aarch64.map collector/preload/locks_x86_64.map
