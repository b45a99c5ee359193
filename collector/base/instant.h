/* Times as RFC 3339. The C library's gmtime_r takes a lock and may allocate, so it is of no use
 * inside a host. */
#pragma once

#include <stdint.h>

enum { INSTANT_TEXT_MAX = 32 };

/* In UTC, to the second; a time before 1970 is written as its start. Returns `text`. */
const char *instant_format(int64_t unix_ns, char text[INSTANT_TEXT_MAX]);
