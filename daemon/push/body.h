/* From one profile to the body of the request that pushes it. */
#pragma once

#include "collector/store/snapshot.h"
#include "daemon/push/endpoint.h"
#include "proto/output.h"

/* Of the resource's attributes, with the service's name. A series may have 30 labels, and those of
 * its samples count too. */
enum { PYROSCOPE_ATTRIBUTES_MAX = 14 };

/* Fills an empty output, which the caller frees whatever the result. It may change the snapshot's
 * labels. The resource's first attribute is the service's name. */
int body_write(const struct endpoint *endpoint, const struct pairs *resource,
               struct snapshot *snapshot, struct output *body);
