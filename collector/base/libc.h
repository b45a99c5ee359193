/* What is preloaded into a host is built for glibc, and again for musl. */
#pragma once

#include "collector/base/common.h"

#ifdef __GLIBC__
#define IS_GLIBC true
#define GLIBC_EXPORT EXPORT
#else
#define IS_GLIBC false
#define GLIBC_EXPORT /* a program must not find a function that musl lacks */
#endif
