/* Finds CPython in this process, and switches its tracer on. For the collector. */
#pragma once

#include "collector/unwind/address_space.h"

/* Looks among the modules, if they were scanned since it last did. */
void cpython_look(const struct address_space *space);

/* The interpreter, such as "Python 3.15", if there is one whose frames cannot be read; or null. */
const char *cpython_unsupported(void);
