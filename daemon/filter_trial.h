/* Finds out what the seccomp filter that pprofd came with would do to a profiled program. */
#pragma once

#include <stdbool.h>

/* The library reads memory that may not be there with process_vm_readv. A filter may refuse that,
 * but must not kill for it. */
bool filter_kills_for_reading(void);
