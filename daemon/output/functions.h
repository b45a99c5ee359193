/* A profile's values by function. Functions of the same name count as one. */
#pragma once

#include "proto/names.h"
#include "proto/table.h"
#include "proto/types.h"

struct function {
    const char *name;
    int64_t self;  /* of the samples whose innermost frame it is */
    int64_t total; /* of those that have it anywhere, inlined or not, however often */
};

/* Zero one to begin. It points into its names. */
struct functions {
    struct buffer each; /* struct function, by `self` and then `total`, the largest first */
    int64_t sums[SAMPLE_VALUES]; /* of each of the type's values */
    /* What a share is of: the default value's sum, unless that is negative for some stacks, as in
     * a change of the heap. Those count without their sign. */
    double magnitude;
};

/* Adds up the type's default value. The names are of a merged snapshot, and resolved. */
int functions_add_up(const struct names *names, const struct profile_type *type,
                     struct functions *functions);
void functions_free(struct functions *functions);

static inline size_t functions_count(const struct functions *functions)
{
    return BUFFER_COUNT(&functions->each, struct function);
}

static inline double functions_share(const struct functions *functions, int64_t value)
{
    return functions->magnitude > 0 ? (double)value / functions->magnitude : 0;
}
