/* The text that `pprofd top` prints. Nothing in it can control a terminal. */
#pragma once

#include "daemon/top/comparison.h"

/* A line with the profile's kind, sum and time, and one for each comment. Each starts with
 * `prefix`. */
void report_heading(const struct source *source, const char *prefix, struct output *output);
void report_functions(const struct source *source, size_t rows_max, struct output *output);
void report_changes(const struct source *source, const struct buffer *changes, size_t rows_max,
                    struct output *output);
/* A line for each function whose share grew by more than `limit`, a fraction, and by more than
 * sampling error, or else one that says there is none. Returns whether there is any. */
bool report_growth(const struct buffer *changes, double limit, struct output *output);
