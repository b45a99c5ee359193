/* Names from the OCaml and Fortran compilers, which only join a module's name to a function's. A C
 * function can have a name much like one, so each must have all the marks of its compiler. */
#pragma once

#include "collector/symbol/demangle.h"

/* `camlStdlib__List__map_123` becomes `Stdlib.List.map_123`, as in perf. */
bool ocaml_name(const char *mangled, char name[SYMBOL_NAME_MAX]);
/* GCC's `__grid_MOD_relax` and Flang's `_QMgridPrelax` become `grid::relax`, as in gdb. */
bool fortran_name(const char *mangled, char name[SYMBOL_NAME_MAX]);
