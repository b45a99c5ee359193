/* Adding up one kind of profile over a range of a service's chunks, within a reading operation. */
#pragma once

#include "daemon/disk/database.h"

/* Set the first six members. */
struct range {
    struct disk *disk;
    int64_t service;
    enum profile_kind kind;
    pid_t pid;               /* or 0 */
    struct chunk *sum;       /* gets one entry for each site, by chunk_sum */
    struct trace_span trace; /* a filter */
    int64_t run;             /* the only one to read, or 0 */
    size_t damaged;          /* chunks that could not be read */
    size_t comments;
    size_t spans;             /* sites in `sum` that have one */
    bool lost_spans;          /* it left out some that the store has */
    struct chunk_state state; /* of the newest chunk that was read, with its references in `sum` */
};

/* The amounts and the comments of those seconds. */
void range_add_amounts(struct range *range, int64_t from_second, int64_t to_second);
/* What was live at the start of a second that a chunk covers, or that comes after it. */
void range_add_live(struct range *range, int64_t chunk_id, int64_t second, bool subtract);
