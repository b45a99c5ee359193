ACLOCAL_AMFLAGS = -I m4

ARCHITECTURES = x86_64 aarch64 arm

AM_CPPFLAGS = -D_GNU_SOURCE $(ARCH_CPPFLAGS) -I$(srcdir) -I$(builddir)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -Wall -Wextra -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes $(ARCH_CFLAGS) $(WERROR)

# Whatever is loaded into a host binds at once, so that no signal handler enters the dynamic
# linker, and stays loaded, since threads and handlers may still point into it.
HOSTED_LDFLAGS = -Wl,-z,now -Wl,-z,nodelete -Wl,--as-needed -Wl,--exclude-libs,ALL
MODULE_LDFLAGS = $(HOSTED_LDFLAGS) -module -avoid-version -Wl,-Bsymbolic
# A module looks where its libraries were at build time before it looks in the host's
# LD_LIBRARY_PATH or RPATH, which may hold others of the same names.
LIBRARY_MODULE_LDFLAGS = $(MODULE_LDFLAGS) -Wl,--disable-new-dtags -Wl,-rpath,$(LIBRARY_FOLDERS)

bin_PROGRAMS =
check_PROGRAMS =
include_HEADERS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
pkglib_LTLIBRARIES =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =
TESTS =

include collector/base/Makefile.inc
include collector/channel/Makefile.inc
include collector/unwind/Makefile.inc
include collector/runtime/Makefile.inc
include collector/capture/Makefile.inc
include collector/gather/Makefile.inc
include collector/store/Makefile.inc
include collector/symbol/Makefile.inc
include collector/embedded/namespace/Makefile.inc
include collector/embedded/Makefile.inc
include proto/Makefile.inc
include web/Makefile.inc
include daemon/Makefile.inc
include systemd/Makefile.inc
include debian/Makefile.inc
include man/Makefile.inc
include tests/Makefile.inc
