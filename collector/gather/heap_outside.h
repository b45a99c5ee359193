/* The comments that say what memory of a process is not in the heap profile. */
#pragma once

#include "collector/base/common.h"

struct target;

/* `live_bytes` is what is in it. A request has room for few comments, and a history would keep each
 * new figure, so a small amount is given only if a request `is_awaited`, and for a few processes.
 */
void heap_outside_explain(struct target *target, int64_t live_bytes, bool is_awaited);
/* With no amount. */
void heap_outside_explain_briefly(struct target *target);
