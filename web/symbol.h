/* The list of addresses that the symbol route takes. */
#pragma once

#include "collector/base/common.h"

/* Reads the next address from "0x10100+0x10200" and moves past it; false at the end. Spaces, commas
 * and line ends separate too, and a word that is no address is passed over, as Go does. */
bool symbol_next_address(const char **cursor, uint64_t *address);
