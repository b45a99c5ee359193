/* The profiles that clients know by name, and the sample types of each. */
#pragma once

#include "collector/store/snapshot.h"

struct value_type {
    const char *type;
    const char *unit;
};

struct profile_type {
    const char *name;
    const char *description;
    const char *flag; /* that switches its source on, or null */
    enum profile_kind kind;
    /* Covers a span of time. Its one stored value, nanoseconds, is shown as a count of periods
     * and as itself. */
    bool windowed;
    bool cumulative; /* counts from the start of the process */
    /* Its values are as a pprof file has them, and its samples are not single threads. */
    bool is_from_file;
    /* The file is a difference, whose samples with DIFF_BASE_LABEL are a base's, negated. */
    bool has_diff_base;
    int value_count;
    int default_value;
    struct value_type values[SAMPLE_VALUES];
    struct value_type period;
};

enum { PROFILE_TYPE_COUNT = 9 };
extern const struct profile_type profile_types[PROFILE_TYPE_COUNT];

/* Each returns null if there is none. */
const struct profile_type *profile_type_named(const char *name);
const struct profile_type *profile_type_of_kind(enum profile_kind kind);

/* Turns stored values into the type's. Counts of periods are whole numbers, so what is rounded
 * off one sample is carried to the next, and count times period keeps the total. */
struct value_reader {
    const struct profile_type *type;
    int64_t period;
    int64_t carried_ns;
};

void value_reader_next(struct value_reader *reader, const int64_t stored[SAMPLE_VALUES],
                       int64_t shown[SAMPLE_VALUES]);
