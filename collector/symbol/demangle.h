/* The name that a person reads, from the one in the file. */
#pragma once

enum { SYMBOL_NAME_MAX = 4096 }; /* with its terminator; longer names are cut short */

/* Demangles C++ and Rust, without parameters or hashes, and drops the suffixes that compilers give
 * to a function's copies and parts, so that one function has one name. Needs up to 1.5 MiB of
 * stack. */
void readable_name(const char *system_name, char name[SYMBOL_NAME_MAX]);
