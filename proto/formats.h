/* The writers of each format. They take the names of a merged snapshot, and leave any failure
 * in `output->error`. */
#pragma once

#include "proto/names.h"
#include "proto/otlp.h"
#include "proto/output.h"
#include "proto/types.h"

#include <string.h>

/* The comment after `previous`, or the first if that is null. Null at the end. */
static inline const char *next_comment(const struct snapshot *snapshot, const char *previous)
{
    const char *const all = snapshot->comments.data;
    const size_t offset = previous ? (size_t)(previous - all) + strlen(previous) + 1 : 0;
    return offset < snapshot->comments.size ? all + offset : NULL;
}

/* profile.proto, not yet compressed. */
void write_pprof(const struct names *names, const struct profile_type *type, struct output *output);
/* OTLP's ProfilesData. */
void write_otlp(const struct names *names, const struct profile_type *type,
                const struct otlp_origin *origin, struct output *output);
/* One "root;...;leaf value" line a stack, for one of the type's values. */
void write_folded(const struct names *names, const struct profile_type *type, int value_index,
                  struct output *output);
/* Go's debug=1: each distinct stack with its values, heaviest first. */
void write_grouped(const struct names *names, const struct profile_type *type,
                   struct output *output);
/* debug=2 of PROFILE_THREADS: deadlocks, then each thread. */
void write_thread_dump(const struct names *names, struct output *output);

/* Parts that the two formats for people share. */
void write_stack_lines(const struct names *names, int32_t leaf, const char *prefix,
                       struct output *output);
void write_comment_lines(const struct snapshot *snapshot, struct output *output);
