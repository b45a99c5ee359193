dist_man_MANS += man/pprofd_heap_allocated.3 man/pprofd_heap_freed.3

include_HEADERS += collector/pprofd_heap.h

libbase_la_SOURCES += \
	collector/base/estimate.h \
	collector/base/lock_debt.h
libstore_la_SOURCES += \
	collector/store/sites.c collector/store/sites.h \
	collector/store/totals.c collector/store/totals.h
agent_la_SOURCES += \
	collector/agent/heap_source.c \
	collector/agent/locks_source.c \
	collector/agent/reports.c collector/agent/reports.h \
	collector/agent/reports_module.h
libpprofd_la_SOURCES += collector/preload/reports.c collector/preload/reports.h

noinst_LTLIBRARIES += liblive.la
liblive_la_SOURCES = collector/base/live_table.c collector/base/live_table.h
agent_la_LIBADD += liblive.la
libpprofd_la_LIBADD += liblive.la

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
