include_HEADERS += collector/pprofd.h

lib_LTLIBRARIES += libpprofd.la
libpprofd_la_SOURCES = $(capture_sources) \
	collector/capture/preload/abi.h \
	collector/capture/preload/children.c collector/capture/preload/children.h \
	collector/capture/preload/confinement.c \
	collector/capture/preload/environment.c collector/capture/preload/environment.h \
	collector/capture/preload/exec.c \
	collector/capture/preload/fd_path.h \
	collector/capture/preload/fork.c collector/capture/preload/fork.h \
	collector/capture/preload/futex_waits.c collector/capture/preload/futex_waits.h \
	collector/capture/preload/io_uring.c collector/capture/preload/io_uring.h \
	collector/capture/preload/libc_binding.c collector/capture/preload/libc_binding.h \
	collector/capture/preload/loaded.c collector/capture/preload/loaded.h \
	collector/capture/preload/loader.c \
	collector/capture/preload/masks.c \
	collector/capture/preload/notifications.c \
	collector/capture/preload/older_glibc.c \
	collector/capture/preload/overflow.c \
	collector/capture/preload/preload_list.c collector/capture/preload/preload_list.h \
	collector/capture/preload/ptrace.c \
	collector/capture/preload/real.c collector/capture/preload/real.h \
	collector/capture/preload/reports.c collector/capture/preload/reports.h \
	collector/capture/preload/restarts.h \
	collector/capture/preload/runtimes.c \
	collector/capture/preload/sanitizers.c collector/capture/preload/sanitizers.h \
	collector/capture/preload/seccomp.c collector/capture/preload/seccomp.h \
	collector/capture/preload/signal_stacks.c \
	collector/capture/preload/signals.c collector/capture/preload/signals.h \
	collector/capture/preload/sigwait.c \
	collector/capture/preload/spawn_directory.c collector/capture/preload/spawn_directory.h \
	collector/capture/preload/start.c \
	collector/capture/preload/state.h \
	collector/capture/preload/threads.c collector/capture/preload/threads.h \
	collector/capture/preload/unmount.c \
	collector/capture/preload/waits.c collector/capture/preload/waits.h
if X86_64
libpprofd_la_SOURCES += collector/capture/preload/x86_64/io_uring.c
locks_map = collector/capture/preload/x86_64/locks.map
else
libpprofd_la_SOURCES += collector/capture/preload/io_uring_unresumed.c
locks_map = collector/capture/preload/locks_unversioned.map
endif
if ARM
libpprofd_la_SOURCES += collector/capture/preload/arm/restarts.c \
	collector/capture/preload/arm/time32.c
endif
EXTRA_DIST += $(ARCHITECTURES:%=collector/capture/preload/%/abi.h)
libpprofd_la_LIBADD = libtracers.la libwalker.la libchannel.la liblive.la libbase.la
libpprofd_la_LDFLAGS = $(HOSTED_LDFLAGS) -version-info 0:0:0 -Wl,-Bsymbolic-functions \
	-Wl,--gc-sections,--sort-section=name \
	-Wl,--version-script=$(srcdir)/collector/capture/preload/libpprofd.map
EXTRA_libpprofd_la_DEPENDENCIES = collector/capture/preload/libpprofd.map

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = pprofd.pc
pprofd.pc: collector/capture/preload/pprofd.pc.in Makefile
	$(AM_V_GEN)sed -e 's|@libdir[@]|$(libdir)|' -e 's|@includedir[@]|$(includedir)|' \
		-e 's|@VERSION[@]|$(VERSION)|' $(srcdir)/collector/capture/preload/pprofd.pc.in > $@

CLEANFILES += pprofd.pc
EXTRA_DIST += collector/capture/preload/libpprofd.map collector/capture/preload/pprofd.pc.in

# They find libpprofd.so beside them, whether or not it is preloaded too.
WRAPPER_LDFLAGS = $(HOSTED_LDFLAGS) -avoid-version -Wl,-rpath,'$$ORIGIN'

lib_LTLIBRARIES += libpprofd-heap.la
libpprofd_heap_la_SOURCES = $(compiler_support) \
	collector/capture/preload/allocator.h \
	collector/capture/preload/allocator_c.c \
	collector/capture/preload/allocator_cxx.c \
	collector/capture/preload/allocator_extensions.c \
	collector/capture/preload/allocator_functions.c \
	collector/capture/preload/allocator_libraries.c collector/capture/preload/allocator_libraries.h \
	collector/capture/preload/allocator_namespaces.c \
	collector/capture/preload/allocator_python.c \
	collector/capture/preload/allocator_relays.c collector/capture/preload/allocator_relays.h \
	collector/capture/preload/loaded.c collector/capture/preload/loaded.h \
	collector/capture/preload/redirect.c collector/capture/preload/redirect.h
libpprofd_heap_la_LIBADD = liblive.la libpprofd.la
libpprofd_heap_la_LDFLAGS = $(WRAPPER_LDFLAGS)

lib_LTLIBRARIES += libpprofd-locks.la
libpprofd_locks_la_SOURCES = $(compiler_support) \
	collector/capture/preload/loaded.c collector/capture/preload/loaded.h \
	collector/capture/preload/lock_layout.h \
	collector/capture/preload/locks.c
libpprofd_locks_la_LIBADD = libpprofd.la
libpprofd_locks_la_LDFLAGS = $(WRAPPER_LDFLAGS) -Wl,--version-script=$(srcdir)/$(locks_map)
EXTRA_libpprofd_locks_la_DEPENDENCIES = $(locks_map)
EXTRA_DIST += collector/capture/preload/locks_unversioned.map \
	collector/capture/preload/x86_64/locks.map
