/* Adding a chunk's entries up into the points of a timeline. */
#pragma once

#include "collector/store/timeline.h"
#include "proto/chunk.h"

/* How late an entry may come, after its seconds, and still count in a timeline. */
enum { POINTS_LATENESS_SECONDS = 120 };

struct points {
    struct timeline_point *each;
    size_t count;
    int64_t first_second;
    int64_t step_seconds;
};

/* Passes over the chunk's first `skipped` entries. */
void points_add(const struct points *points, const struct chunk *chunk, size_t skipped);
