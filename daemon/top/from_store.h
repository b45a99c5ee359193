#pragma once

#include "daemon/top/request.h"

/* Fills an empty snapshot, which the caller frees whatever the result. One of its comments says how
 * the service's last run ended. */
int read_from_store(const struct top_request *request, const struct profile_type *type,
                    struct snapshot *snapshot, struct reason *why);
