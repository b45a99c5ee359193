/* The tables that an OTLP message's samples refer to. A row is added when it is first asked for, so
 * none is there twice, and none is unused. */
#pragma once

#include "proto/names.h"
#include "proto/otlp.pb-c.h"
#include "proto/output.h"
#include "proto/table.h"

#include "collector/channel/span.h"

/* In the order of their fields. */
enum otlp_table {
    OTLP_MAPPINGS,
    OTLP_LOCATIONS,
    OTLP_FUNCTIONS,
    OTLP_LINKS,
    OTLP_STRINGS,
    OTLP_ATTRIBUTES,
    OTLP_STACKS,
    OTLP_TABLE_COUNT,
};

struct otlp_dictionary {
    const struct names *names;
    struct table rows[OTLP_TABLE_COUNT];    /* each row's packed bytes */
    struct output fields[OTLP_TABLE_COUNT]; /* the same, as fields of a Dictionary */
    struct buffer locations;                /* int32_t for each of the names' locations, or 0 */
    struct buffer stacks;                   /* and for each of the snapshot's nodes */
    struct buffer frames;                   /* of the stack that is being added */
    struct output packed, text;             /* scratch */
    int error;                              /* the first. After it, indices mean nothing. */
};

void otlp_dictionary_open(struct otlp_dictionary *dictionary, const struct names *names);
void otlp_dictionary_free(struct otlp_dictionary *dictionary);

/* Each returns an index into its table. Text may be any bytes. */
int32_t otlp_text(struct otlp_dictionary *dictionary, const char *text, size_t size);
int32_t otlp_string(struct otlp_dictionary *dictionary, const char *string);
int32_t otlp_attribute(struct otlp_dictionary *dictionary, int32_t key,
                       Pprofd__Otlp__AnyValue *value, int32_t unit);
int32_t otlp_link(struct otlp_dictionary *dictionary, const struct trace_span *span);
int32_t otlp_stack(struct otlp_dictionary *dictionary, int32_t leaf);

/* Writes it as a Dictionary. */
void otlp_dictionary_write(const struct otlp_dictionary *dictionary, struct output *output);

/* Appends any message. */
void otlp_pack(const ProtobufCMessage *message, struct output *output);
/* It points to the text, which must be UTF-8. */
Pprofd__Otlp__AnyValue otlp_text_value(const char *text);
Pprofd__Otlp__AnyValue otlp_integer_value(int64_t integer);
