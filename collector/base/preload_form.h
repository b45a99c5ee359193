/* How LD_PRELOAD must name our libraries for a program. There is a build for glibc and, beside it,
 * one for musl; either stops a program of the other C library from starting. As with
 * program_file.h, all of this may be called after vfork or in a signal handler. */
#pragma once

#include "collector/base/program_file.h"

#define MAIN_LIBRARY_STEM "libpprofd"
#define GLIBC_ENDING ".so"
#define MUSL_ENDING ".musl.so"

/* glibc replaces $LIB with its directory of libraries, from which this climbs back to the root.
 * musl finds no such path, and ignores it. */
#define GLIBC_ONLY_PREFIX "/$LIB/../../../.."
/* musl passes over any white space. glibc finds no such path, warns, and runs the program. */
#define MUSL_ONLY_PREFIX "\t"

enum preload_form {
    PRELOAD_NOTHING,
    /* For a program that will pass the list on unchanged, to children of either C library. */
    PRELOAD_FOR_GLIBC_ONLY,
    PRELOAD_FOR_MUSL_ONLY,
    PRELOAD_MAIN_LIBRARY, /* glibc's, without those that wrap allocators and locks */
    PRELOAD_GLIBC,
    PRELOAD_MUSL,
    PRELOAD_FORMS,
};

/* `directory` holds the libraries, and ends in a slash. A `program` that is null could not be read.
 * Under glibc, sanitizers are left to the caller. */
enum preload_form preload_form_for(const struct program_file *program, const char *directory,
                                   bool supervised);

/* As program_file_open, for a file in that directory. */
int preload_open_library(const char *directory, const char *name);

/* Whether the program itself will load the library. */
static inline bool preload_form_is_loaded(enum preload_form form)
{
    return form >= PRELOAD_MAIN_LIBRARY;
}

static inline bool preload_form_is_musl(enum preload_form form)
{
    return form == PRELOAD_MUSL || form == PRELOAD_FOR_MUSL_ONLY;
}

/* What goes before a library's absolute path. */
static inline const char *preload_form_prefix(enum preload_form form)
{
    return form == PRELOAD_FOR_GLIBC_ONLY  ? GLIBC_ONLY_PREFIX
           : form == PRELOAD_FOR_MUSL_ONLY ? MUSL_ONLY_PREFIX
                                           : "";
}
