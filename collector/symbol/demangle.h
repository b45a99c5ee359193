/* The name that a person reads, from the one in the file. */
#pragma once

#include <stdbool.h>

enum { SYMBOL_NAME_MAX = 4096 }; /* with its terminator; longer names are cut short */

enum demangling {
    NAME_PLAIN, /* it was not mangled */
    NAME_DEMANGLED,
    NAME_UNREADABLE, /* it is C++ or Rust, and stays mangled or lacks its template arguments */
};

/* Demangles C++, Rust, D, OCaml and Fortran, without parameters or hashes, and drops the suffixes
 * that compilers give to a function's copies and parts, so that one function has one name. Needs up
 * to 1.5 MiB of stack. */
enum demangling readable_name(const char *system_name, char name[SYMBOL_NAME_MAX]);
/* Only drops those suffixes, and glibc's prefix for internal calls. */
void undecorated_name(const char *system_name, char name[SYMBOL_NAME_MAX]);
