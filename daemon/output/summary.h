/* A few lines for a terminal about a profile: its total, and its hottest functions. */
#pragma once

#include "proto/names.h"
#include "proto/output.h"
#include "proto/types.h"

/* Such as "1.20 s of CPU time in 2.00 s", with no newline, then a line for each function and each
 * of the profile's comments. The names are of a merged snapshot, and resolved. */
void summary_write(const struct names *names, const struct profile_type *type,
                   struct output *output);

enum { AMOUNT_MAX = 32 };

/* Such as "1.20 s" or "3.5 MiB". In a unit other than those of time and size, the bare number. */
const char *amount_format(int64_t value, const char *unit, char text[AMOUNT_MAX]);
