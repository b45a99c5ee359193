/* The public header, for our own sources: what it declares is exported. */
#pragma once

#pragma GCC visibility push(default)
#include "collector/pprofd.h"
#pragma GCC visibility pop
