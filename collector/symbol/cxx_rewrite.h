/* Rewrites a C++ name, mangled by the Itanium ABI as Clang 18 and GCC 14 extend it, into one that
 * any libiberty can read. Constraints and the declarations of template parameters, which are no
 * part of a readable name, are left out. Back references count what was left out, so each is
 * replaced by the text that it stands for. */
#pragma once

#include "collector/symbol/demangle.h"

enum cxx_detail {
    CXX_WITH_EXPRESSIONS,
    CXX_WITHOUT_EXPRESSIONS, /* a template argument or parameter that has one becomes "..." */
};

/* Writes the name without its function's parameters. An argument that would make it too long
 * becomes "...". False if the name does not follow the grammar. */
bool cxx_rewrite(const char *mangled, enum cxx_detail detail, char rewritten[SYMBOL_NAME_MAX]);
