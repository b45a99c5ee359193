/* What `pprofd top` asks of one source. */
#pragma once

#include "proto/types.h"

enum { PAST_WINDOW_SECONDS = 60 }; /* when only its end is known */

/* The flags' values have been checked. Each is null or 0 if it was not given. */
struct top_request {
    const char *source;
    const struct profile_type *type;
    const char *target;
    int64_t duration_ns;
    const char *from, *to; /* as they were typed, since a server reads them by its own clock */
    const char *token;
};
