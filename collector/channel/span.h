/* A span of a distributed trace, by its ids as W3C Trace Context has them. A profile shows them as
 * two labels, in lower-case hexadecimal. */
#pragma once

#include "collector/base/common.h"

#define TRACE_ID_LABEL "trace_id"
#define SPAN_ID_LABEL "span_id"

enum { TRACE_ID_BYTES = 16, SPAN_ID_BYTES = 8 };

/* An id of all zeros is none. */
struct span {
    uint8_t trace_id[TRACE_ID_BYTES];
    uint8_t span_id[SPAN_ID_BYTES];
};

static inline bool id_is_set(const uint8_t *id, size_t size)
{
    uint8_t any = 0;
    for (size_t i = 0; i < size; i++)
        any |= id[i];
    return any != 0;
}

static inline bool span_is_set(const struct span *span)
{
    return id_is_set(span->trace_id, TRACE_ID_BYTES) && id_is_set(span->span_id, SPAN_ID_BYTES);
}

/* False unless the text is just two hexadecimal digits for each byte, of either case. */
bool id_parse(const char *text, size_t length, uint8_t *id, size_t size);
