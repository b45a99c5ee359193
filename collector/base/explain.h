/* Fills in a struct reason without allocating and whatever the host's locale. Both return
 * `error`, a negative errno, so that a failure is explained and returned in one statement. */
#pragma once

#include "collector/base/common.h"

int explain(struct reason *why, int error, const char *format, ...) PRINTF_LIKE(3, 4);
/* The same, followed by the system's description of `error`. */
int explain_errno(struct reason *why, int error, const char *format, ...) PRINTF_LIKE(3, 4);
