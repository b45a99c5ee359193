/* How each function's share differs between two profiles of the same kind. */
#pragma once

#include "daemon/top/source.h"

struct share_change {
    double before, after; /* fractions of their profiles */
    int64_t amount;       /* the change in the value itself */
    bool is_significant;  /* beyond sampling error */
};

struct change {
    const char *name;
    struct share_change self, total;
};

/* Fills an empty buffer with a struct change for each function that has one, the largest first. */
int compare_sources(const struct source *base, const struct source *source, struct buffer *changes);

static inline double growth_of(const struct share_change *change)
{
    return change->after - change->before;
}
