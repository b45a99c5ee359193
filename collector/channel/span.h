/* A span of a distributed trace, by its ids as W3C Trace Context has them. A profile shows them as
 * two labels, in lower-case hexadecimal. */
#pragma once

#include "collector/base/common.h"

#define TRACE_ID_LABEL "trace_id"
#define SPAN_ID_LABEL "span_id"

enum { TRACE_ID_BYTES = 16, SPAN_ID_BYTES = 8, SPAN_WORDS = 3 };

/* An id of all zeros is none. */
struct trace_span {
    union {
        struct {
            uint8_t trace_id[TRACE_ID_BYTES];
            uint8_t span_id[SPAN_ID_BYTES];
        };
        uint64_t words[SPAN_WORDS]; /* the span's own id is the last */
    };
};

static inline bool span_has_trace_id(const struct trace_span *span)
{
    return (span->words[0] | span->words[1]) != 0;
}

static inline bool span_has_span_id(const struct trace_span *span)
{
    return span->words[2] != 0;
}

static inline bool span_is_set(const struct trace_span *span)
{
    return span_has_span_id(span) && span_has_trace_id(span);
}

static inline bool span_equal(const struct trace_span *a, const struct trace_span *b)
{
    return a->words[0] == b->words[0] && a->words[1] == b->words[1] && a->words[2] == b->words[2];
}

/* A filter has a trace's id, a span's, both or neither. */
static inline bool span_filter_is_on(const struct trace_span *filter)
{
    return span_has_trace_id(filter) || span_has_span_id(filter);
}

static inline bool span_filter_takes(const struct trace_span *filter, const struct trace_span *span)
{
    return (!span_has_trace_id(filter) ||
            (filter->words[0] == span->words[0] && filter->words[1] == span->words[1])) &&
           (!span_has_span_id(filter) || filter->words[2] == span->words[2]);
}

/* The most that one profile shows, counting a span again for each of its stacks. */
enum { SPANS_SHOWN_MAX = 1 << 15 };
#define SPANS_LEFT_OUT_COMMENT                                                                     \
    "there are too many spans for one profile, so some samples lack trace_id and span_id: ask "    \
    "for a shorter time, or for one trace"

enum {
    SPAN_LABELS_LENGTH =
        sizeof TRACE_ID_LABEL "=\n" SPAN_ID_LABEL "=\n" - 1 + 2 * sizeof(struct trace_span)
};

/* Its two "key=value\n" lines. They go before a sample's other labels. */
void span_format_labels(const struct trace_span *span, char text[SPAN_LABELS_LENGTH + 1]);

/* False unless the text is just two hexadecimal digits for each byte, of either case. */
bool id_parse(const char *text, size_t length, uint8_t *id, size_t size);
