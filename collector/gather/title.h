/* The title that a process has given itself by writing over its arguments, as a server's workers
 * do. It becomes a label, without the addresses, numbers and states that would make every value
 * new. */
#pragma once

#include "collector/gather/sample.h"

struct target;

/* Zeroed, it has none. */
struct title {
    int64_t read_ns;
    uint64_t first_hash; /* of the arguments as they were first seen */
    char text[TITLE_MAX];
};

/* Reads it again, unless that was done a moment ago. */
void title_refresh(struct target *target);
/* A sample's labels: the title's, and a set of the channel's if there is one. */
void title_read_labels(const struct target *target, uint32_t set, char text[LABELS_TEXT_MAX]);
