/* Reads a sample's string labels, which a snapshot holds as "key=value\n" for each. */
#pragma once

#include "collector/channel/span.h"

#include <string.h>

struct label {
    const char *key;
    size_t key_size;
    const char *value;
    size_t value_size;
};

/* Reads the label at `*cursor` and moves past it. False at the end. */
static inline bool label_next(const char **cursor, struct label *label)
{
    if (**cursor == '\0')
        return false;
    label->key = *cursor;
    label->key_size = strcspn(label->key, "=\n");
    label->value = label->key + label->key_size + (label->key[label->key_size] == '=');
    label->value_size = strcspn(label->value, "\n");
    *cursor = label->value + label->value_size + (label->value[label->value_size] == '\n');
    return true;
}

static inline bool label_has_key(const struct label *label, const char *key)
{
    return label->key_size == strlen(key) && memcmp(label->key, key, label->key_size) == 0;
}

/* A host must not pass for pprof, though a file may be pprof's own work. */
static inline bool label_is_reserved(const struct label *label)
{
    return strncmp(label->key, "pprof::", strlen("pprof::")) == 0;
}

static inline bool label_is_of_span(const struct label *label)
{
    return label_has_key(label, TRACE_ID_LABEL) || label_has_key(label, SPAN_ID_LABEL);
}

/* An id that is missing or malformed is zeros. The first of a key counts. */
static inline struct trace_span labels_span(const char *labels)
{
    struct trace_span span = {0}, read;
    for (struct label label; label_next(&labels, &label);) {
        if (label_has_key(&label, TRACE_ID_LABEL) && !span_has_trace_id(&span) &&
            id_parse(label.value, label.value_size, read.trace_id, TRACE_ID_BYTES))
            memcpy(span.trace_id, read.trace_id, TRACE_ID_BYTES);
        if (label_has_key(&label, SPAN_ID_LABEL) && !span_has_span_id(&span) &&
            id_parse(label.value, label.value_size, read.span_id, SPAN_ID_BYTES))
            memcpy(span.span_id, read.span_id, SPAN_ID_BYTES);
    }
    return span;
}

static inline bool labels_pass(const char *labels, const struct trace_span *filter)
{
    if (!span_filter_is_on(filter))
        return true;
    const struct trace_span span = labels_span(labels);
    return span_filter_takes(filter, &span);
}

/* How long the span's labels at the start of these are. */
static inline size_t labels_span_length(const char *labels)
{
    const char *end = labels;
    struct label label;
    for (const char *rest = labels; label_next(&rest, &label) && label_is_of_span(&label);)
        end = rest;
    return (size_t)(end - labels);
}

/* `go tool pprof -diff_base` gives this label, with the value "true", to the base's samples. */
#define DIFF_BASE_LABEL "pprof::base"

static inline bool labels_mark_diff_base(const char *labels)
{
    static const char mark[] = DIFF_BASE_LABEL "=true\n";
    for (struct label label; label_next(&labels, &label);)
        if (strncmp(label.key, mark, strlen(mark)) == 0)
            return true;
    return false;
}
