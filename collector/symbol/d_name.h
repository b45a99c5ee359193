/* Names from the D compilers. libiberty's reader of them cannot serve in a host: it exits when it
 * has no memory, and back references can make it need any amount. */
#pragma once

#include "collector/symbol/demangle.h"

/* Writes the name without parameters, as in `std.algorithm.sum!(int).sum`. False unless all of
 * `mangled` follows D's grammar. */
bool d_name(const char *mangled, char name[SYMBOL_NAME_MAX]);
