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

# 32-bit ARM has neither wide times and offsets nor unwind tables unless they are asked for.
AS_CASE([$host],
    [x86_64-*linux-gnu], [ARCH=x86_64],
    [aarch64-*linux-gnu], [ARCH=aarch64],
    [arm*-*linux-gnueabihf], [ARCH=arm
        ARCH_CPPFLAGS="-D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64" ARCH_CFLAGS=-funwind-tables],
    [ARCH=])
AS_IF([test -z "$ARCH"], [AC_MSG_ERROR([m4_normalize([pprofd needs Linux with glibc on x86-64,
    AArch64 or ARMv7 with the hard-float ABI (armhf), not $host])])])
given_CPPFLAGS=$CPPFLAGS CPPFLAGS="$CPPFLAGS -I$srcdir"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include "collector/base/arch.h"
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "");]])], [],
    [AC_MSG_ERROR([m4_normalize([$CC $CFLAGS compiles for a processor or ABI that pprofd does not
        support, such as ARMv6, i386, x32 or a big-endian one])])])
CPPFLAGS=$given_CPPFLAGS
AC_SUBST([ARCH])
AC_SUBST([ARCH_CPPFLAGS])
AC_SUBST([ARCH_CFLAGS])
AM_CONDITIONAL([X86_64], [test "$ARCH" = x86_64])
AM_CONDITIONAL([AARCH64], [test "$ARCH" = aarch64])
AM_CONDITIONAL([ARM], [test "$ARCH" = arm])

AC_CHECK_FUNCS([close_range pthread_create], [],
    [AC_MSG_ERROR([pprofd needs glibc 2.34 or later])])

# Each version is the first to have what is named beside it.
PKG_CHECK_MODULES([UNWIND], [libunwind-generic >= 1.3]) # unw_reg_states_iterate
PKG_CHECK_MODULES([DW], [libdw >= 0.171 libelf >= 0.171]) # DWARF 5 in dwarf.h; only tests link them
PKG_CHECK_MODULES([MHD], [libmicrohttpd >= 0.9.74]) # MHD_HTTP_CONTENT_TOO_LARGE
PKG_CHECK_MODULES([PROTOBUF], [libprotobuf-c >= 1.3.0]) # proto3
PKG_CHECK_MODULES([ZLIB], [zlib >= 1.2.8]) # inflateGetDictionary
PKG_CHECK_MODULES([DECOMPRESSION], [liblzma >= 5.0 libzstd >= 1.4]) # ZSTD_d_windowLogMax
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.11]) # "s*" in json_pack
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.31]) # SQLITE_DBCONFIG_TRUSTED_SCHEMA
PKG_CHECK_MODULES([CURL], [libcurl >= 7.62]) # curl_url
PKG_CHECK_MODULES([DEBUGINFOD], [libdebuginfod >= 0.179]) # debuginfod_set_user_data
PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 209]) # sd_watchdog_enabled

LIBRARY_FOLDERS=$(for library in libunwind-generic libmicrohttpd libprotobuf-c zlib liblzma \
    libzstd jansson; do $PKG_CONFIG --variable=libdir $library; done | awk 'NF && !seen[[$0]]++' |
    paste -s -d :)
AC_SUBST([LIBRARY_FOLDERS])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])
AC_CHECK_LIB([iberty], [rust_demangle_callback], [AC_SUBST([IBERTY_LIBS], [-liberty])],
    [AC_MSG_ERROR([libiberty is missing, or older than that of binutils 2.34 (Debian: libiberty-dev)])])
# Since protobuf-c 1.5.1, protoc-c is giving way to a plugin for protoc.
AC_CHECK_PROGS([PROTOC_C], [protoc-c protoc])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing (Debian: protobuf-c-compiler)])])

AC_ARG_WITH([musl], [AS_HELP_STRING([--without-musl],
    [do not also build the preloaded libraries for musl (default: on x86-64, if musl-gcc works)])])
AC_ARG_VAR([MUSL_CC], [C compiler for musl])
have_musl=no
AS_IF([test "$with_musl" != no && test "$ARCH" = x86_64], [
    AS_CASE([$MUSL_CC:$CC], [:*ccache\ *], [MUSL_CC="${CC%% *} musl-gcc"], [:*], [MUSL_CC=musl-gcc])
    AC_MSG_CHECKING([whether $MUSL_CC has musl 1.2.2 or later])
    glibc_CC=$CC CC=$MUSL_CC
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[extern void *_dl_debug_addr; int _Fork(void);]],
        [[return _dl_debug_addr && _Fork();]])], [have_musl=yes])
    CC=$glibc_CC
    AC_MSG_RESULT([$have_musl])])
AS_IF([test "$with_musl" = yes && test "$have_musl" = no],
    [AC_MSG_ERROR([--with-musl needs x86-64 and musl-gcc (Debian: musl-tools)])])
AM_CONDITIONAL([MUSL], [test "$have_musl" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
