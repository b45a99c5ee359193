/* Reads just enough of an ELF file or script to foresee what the kernel and the dynamic linker will
 * do with it. All of this may be called after vfork or in a signal handler: it allocates nothing,
 * takes no lock, leaves errno alone and needs little stack. */
#pragma once

#include "collector/base/common.h"

/* The kernel's limits: the bytes of a #! line, and how deeply interpreters nest. */
enum { PROGRAM_LINE_MAX = 256, PROGRAM_INTERPRETERS_MAX = 5 };

enum program_kind {
    PROGRAM_UNKNOWN, /* neither ELF nor a script */
    PROGRAM_SCRIPT,
    PROGRAM_CUT_SHORT,
    PROGRAM_NOT_EXECUTABLE, /* an object file, say */
    PROGRAM_FOREIGN,        /* for another architecture or word size */
    PROGRAM_STATIC,
    PROGRAM_MUSL,
    PROGRAM_LINKER_MISSING,
    PROGRAM_OTHER_LIBC, /* or a glibc older than the one that pprofd was built with */
    PROGRAM_GLIBC,      /* it can load the library; so can glibc's dynamic linker, run by itself */
};

struct program_file {
    enum program_kind kind;
    /* What follows a script's "#!", without the newline; or the path of the dynamic linker. */
    char interpreter[PROGRAM_LINE_MAX];
    /* The rest is for PROGRAM_GLIBC. */
    bool needs_sanitizer; /* a sanitizer's runtime, as a shared library */
    bool needs_address_sanitizer;
    bool is_go;
    uint64_t names_offset; /* of the names of its dynamic symbols and libraries */
    uint64_t names_size;
};

/* Opens a regular file for reading. */
int program_file_open(int directory, const char *path);
void program_file_close(const int *fd);
int program_file_read(int fd, struct program_file *program);
/* Whether the program imports or exports a symbol. This reads all their names. */
bool program_file_has_symbol(int fd, const struct program_file *program, const char *name);
/* Why running the file would gain privileges, as in "is setuid"; or null. */
const char *program_file_privileges(const char *path);
