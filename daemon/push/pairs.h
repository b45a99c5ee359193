/* A list of keys with their values, as headers and a resource's attributes are. */
#pragma once

#include "proto/otlp.h"

enum { PAIRS_MAX = RESOURCE_ATTRIBUTES_MAX - 8 }; /* pprofd adds a few */

/* Zeroed, it is empty. It owns the strings. */
struct pairs {
    struct attribute each[PAIRS_MAX];
    size_t count;
    bool ignores_case; /* of keys */
};

/* Replaces the value of an equal key. -E2BIG past PAIRS_MAX. */
int pairs_set(struct pairs *pairs, const char *key, const char *value);
/* Null if it is missing. */
const char *pairs_find(const struct pairs *pairs, const char *key);
void pairs_free(struct pairs *pairs);

/* These add to the list. Since the text may be secret, `why` quotes none of it. */

/* "key=value,key=value" with percent-encoding, as in OpenTelemetry's variables. */
int pairs_parse_list(struct pairs *pairs, const char *text, struct reason *why);
/* "Key: value" on each line that is not blank, and does not start with #. */
int pairs_parse_lines(struct pairs *pairs, const char *text, struct reason *why);
