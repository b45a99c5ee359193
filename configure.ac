AC_PREREQ([2.69])
AC_INIT([pprofd], [0.1.0])
AC_CONFIG_SRCDIR([collector/base/common.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static pic-only])

AS_CASE([$host],
    [x86_64-*linux-gnu | aarch64-*linux-gnu], [],
    [AC_MSG_ERROR([pprofd needs x86-64 or AArch64 Linux with glibc, not $host])])
AM_CONDITIONAL([X86_64], [test "$host_cpu" = x86_64])
AM_CONDITIONAL([AARCH64], [test "$host_cpu" = aarch64])

PKG_CHECK_MODULES([UNWIND], [libunwind-generic])
PKG_CHECK_MODULES([DW], [libdw libelf])
PKG_CHECK_MODULES([MHD], [libmicrohttpd])
PKG_CHECK_MODULES([PROTOBUF], [libprotobuf-c])
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([DECOMPRESSION], [liblzma libzstd])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd])
LIBRARY_FOLDERS=$(for library in libunwind-generic libdw libmicrohttpd libprotobuf-c zlib liblzma \
    libzstd jansson; do $PKG_CONFIG --variable=libdir $library; done | awk 'NF && !seen[[$0]]++' |
    paste -s -d :)
AC_SUBST([LIBRARY_FOLDERS])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
AC_CHECK_LIB([iberty], [cplus_demangle], [AC_SUBST([IBERTY_LIBS], [-liberty])],
    [AC_MSG_ERROR([libiberty is missing (Debian: libiberty-dev)])])
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing (Debian: protobuf-c-compiler)])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
