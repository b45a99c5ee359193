/* Reads just enough of an ELF file or script to foresee what the kernel and the dynamic linker will
 * do with it. All of this may be called after vfork or in a signal handler: it allocates nothing,
 * takes no lock, leaves errno alone and needs little stack. */
#pragma once

#include "collector/base/common.h"

/* The kernel's limits: the bytes of a #! line, and how deeply interpreters nest. */
enum { PROGRAM_LINE_MAX = 256, PROGRAM_INTERPRETERS_MAX = 5 };

enum { OLDEST_GLIBC_MINOR = 34 };
#ifdef __GLIBC__
#define BUILD_GLIBC_MINOR __GLIBC_MINOR__
#else
#define BUILD_GLIBC_MINOR __INT_MAX__ /* not known */
#endif

enum program_kind {
    PROGRAM_UNKNOWN, /* neither ELF nor a script */
    PROGRAM_SCRIPT,
    PROGRAM_CUT_SHORT,
    PROGRAM_NOT_EXECUTABLE, /* an object file, say */
    PROGRAM_FOREIGN,        /* for another architecture or word size */
    PROGRAM_STATIC,
    PROGRAM_MUSL,
    PROGRAM_OLD_MUSL, /* before 1.2.2 */
    PROGRAM_LINKER_MISSING,
    PROGRAM_OTHER_LIBC, /* or a glibc before 2.34 */
    PROGRAM_GLIBC,      /* also glibc's dynamic linker, run by itself */
};

struct program_file {
    enum program_kind kind;
    /* What follows a script's "#!", without the newline; or the path of the dynamic linker. */
    char interpreter[PROGRAM_LINE_MAX];
    int glibc_minor; /* the N of 2.N, for PROGRAM_GLIBC; that of the build, if it is our own */
    /* The rest is for any dynamically linked program. */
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
/* What will run a script. A file of unknown format goes to /bin/sh, by execvp or by a shell. */
void program_file_take_interpreter(const struct program_file *program, char path[PROGRAM_LINE_MAX]);
/* The kind of the programs that have this dynamic linker. */
enum program_kind program_file_judge_linker(const char *path);
/* The N of the oldest glibc 2.N that has every version that a library names. */
int program_file_needed_glibc(int fd);
/* Whether the program imports or exports a symbol. This reads all their names. */
bool program_file_has_symbol(int fd, const struct program_file *program, const char *name);
/* Why running the file would gain privileges, as in "is setuid"; or null. */
const char *program_file_privileges(const char *path);
