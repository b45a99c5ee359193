/* Writes OTLP's ProfilesData: one resource and one scope, with a Profile for each sample type. As
 * in pprof.c, each sample is packed at once, as a Profile that holds it alone. */
#include "proto/formats.h"
#include "proto/labels.h"
#include "proto/otlp_dictionary.h"

#include <errno.h>

enum { SAMPLE_ATTRIBUTES_MAX = 64, COMMENTS_MAX = 256 };

struct encoder {
    const struct snapshot *snapshot;
    const struct profile_type *type;
    const struct otlp_origin *origin;
    struct otlp_dictionary dictionary;
    struct output profiles[SAMPLE_VALUES];
    struct output scratch;
};

struct sample_attributes {
    int32_t keys[SAMPLE_ATTRIBUTES_MAX];
    int32_t indices[SAMPLE_ATTRIBUTES_MAX];
    size_t count;
};

static void encoder_free(struct encoder *encoder)
{
    otlp_dictionary_free(&encoder->dictionary);
    for (size_t i = 0; i < SAMPLE_VALUES; i++)
        output_free(&encoder->profiles[i]);
    output_free(&encoder->scratch);
}

/* Adds it to `strings` as UTF-8, with its NUL. */
static void add_string(struct output *strings, const char *text)
{
    output_name(strings, text, TEXT_STRING);
    output_bytes(strings, "", 1);
}

static const char *next_string(const char **cursor)
{
    const char *const string = *cursor;
    *cursor += strlen(string) + 1;
    return string;
}

/* 0 if there are none. */
static int32_t intern_comments(struct encoder *encoder)
{
    struct output *const strings = &encoder->scratch;
    size_t count = 0;
    strings->bytes.size = 0;
    for (const char *comment = NULL;
         count < COMMENTS_MAX && (comment = next_comment(encoder->snapshot, comment)); count++)
        add_string(strings, comment);
    if (count == 0 || strings->error)
        return 0;
    Pprofd__Otlp__AnyValue comments[COMMENTS_MAX];
    Pprofd__Otlp__AnyValue *pointers[COMMENTS_MAX];
    const char *cursor = strings->bytes.data;
    for (size_t i = 0; i < count; i++) {
        comments[i] = otlp_text_value(next_string(&cursor));
        pointers[i] = &comments[i];
    }
    Pprofd__Otlp__ArrayValue array = PPROFD__OTLP__ARRAY_VALUE__INIT;
    array.n_values = count;
    array.values = pointers;
    Pprofd__Otlp__AnyValue value = PPROFD__OTLP__ANY_VALUE__INIT;
    value.value_case = PPROFD__OTLP__ANY_VALUE__VALUE_ARRAY;
    value.array = &array;
    return otlp_attribute(&encoder->dictionary,
                          otlp_string(&encoder->dictionary, "pprof.profile.comment"), &value, 0);
}

static Pprofd__Otlp__ValueType encode_value_type(struct encoder *encoder, struct value_type type)
{
    Pprofd__Otlp__ValueType message = PPROFD__OTLP__VALUE_TYPE__INIT;
    message.type_strindex = otlp_string(&encoder->dictionary, type.type);
    message.unit_strindex = otlp_string(&encoder->dictionary, type.unit);
    return message;
}

/* Receivers know a profile by its types, in which Go's `mutex` and `block` do not differ. */
static struct value_type period_type_of(const struct profile_type *type)
{
    const bool is_of_locks = type->kind == PROFILE_MUTEX || type->kind == PROFILE_BLOCK;
    return is_of_locks ? (struct value_type){type->name, type->period.unit} : type->period;
}

static void write_header(struct encoder *encoder, int index, int32_t comments)
{
    const struct snapshot *const snapshot = encoder->snapshot;
    Pprofd__Otlp__ValueType sample_type = encode_value_type(encoder, encoder->type->values[index]);
    Pprofd__Otlp__ValueType period_type = encode_value_type(encoder, period_type_of(encoder->type));
    Pprofd__Otlp__Profile part = PPROFD__OTLP__PROFILE__INIT;
    part.sample_type = &sample_type;
    part.time_unix_nano = (uint64_t)MAXIMUM(snapshot->time_unix_ns, 0);
    part.duration_nano = (uint64_t)MAXIMUM(snapshot->duration_ns, 0);
    part.period_type = &period_type;
    part.period = snapshot->period;
    part.n_attribute_indices = comments != 0;
    part.attribute_indices = &comments;
    uint8_t id[PROFILE_ID_BYTES];
    if (encoder->origin->id) {
        memcpy(id, encoder->origin->id, sizeof id);
        id[sizeof id - 1] ^= (uint8_t)index;
        part.profile_id = (ProtobufCBinaryData){sizeof id, id};
    }
    otlp_pack(&part.base, &encoder->profiles[index]);
}

/* A key may appear once. */
static void add_attribute(struct encoder *encoder, struct sample_attributes *attributes,
                          const char *key_text, size_t key_size, Pprofd__Otlp__AnyValue value)
{
    if (key_size == 0 || attributes->count == SAMPLE_ATTRIBUTES_MAX)
        return;
    const int32_t key = otlp_text(&encoder->dictionary, key_text, key_size);
    for (size_t i = 0; i < attributes->count; i++)
        if (attributes->keys[i] == key)
            return;
    attributes->keys[attributes->count] = key;
    attributes->indices[attributes->count++] = otlp_attribute(&encoder->dictionary, key, &value, 0);
}

static void add_text(struct encoder *encoder, struct sample_attributes *attributes,
                     const struct label *label)
{
    if (label->value_size > 0)
        add_attribute(
            encoder, attributes, label->key, label->key_size,
            otlp_text_value(output_as_utf8(&encoder->scratch, label->value, label->value_size)));
}

static void add_integer(struct encoder *encoder, struct sample_attributes *attributes,
                        const char *key, int64_t integer)
{
    if (integer != 0)
        add_attribute(encoder, attributes, key, strlen(key), otlp_integer_value(integer));
}

/* Returns the index of its link. */
static int32_t encode_labels(struct encoder *encoder, const struct snapshot_sample *sample,
                             struct sample_attributes *attributes)
{
    static const char thread_key[] = "thread.name";
    const char *const thread = snapshot_text(encoder->snapshot, sample->thread);
    const char *labels = snapshot_text(encoder->snapshot, sample->labels);
    attributes->count = 0;
    add_text(encoder, attributes,
             &(struct label){thread_key, strlen(thread_key), thread, strlen(thread)});
    add_integer(encoder, attributes, "process.pid", sample->pid);
    if (encoder->snapshot->kind == PROFILE_HEAP)
        add_integer(encoder, attributes, "bytes", (int64_t)sample->key);
    const struct trace_span span = labels_span(labels);
    for (struct label label; label_next(&labels, &label);)
        if (!(span_is_set(&span) && label_is_of_span(&label)) &&
            (encoder->type->is_from_file || !label_is_reserved(&label)))
            add_text(encoder, attributes, &label);
    return span_is_set(&span) ? otlp_link(&encoder->dictionary, &span) : 0;
}

static void write_sample(struct encoder *encoder, const struct snapshot_sample *sample,
                         struct value_reader *reader)
{
    int64_t values[SAMPLE_VALUES];
    value_reader_next(reader, sample->values, values);
    struct sample_attributes attributes;
    Pprofd__Otlp__Sample message = PPROFD__OTLP__SAMPLE__INIT;
    message.stack_index = otlp_stack(&encoder->dictionary, sample->node);
    message.link_index = encode_labels(encoder, sample, &attributes);
    message.n_attribute_indices = attributes.count;
    message.attribute_indices = attributes.indices;
    message.n_values = 1;
    Pprofd__Otlp__Profile part = PPROFD__OTLP__PROFILE__INIT;
    part.n_samples = 1;
    part.samples = (Pprofd__Otlp__Sample *[]){&message};
    for (int i = 0; i < encoder->type->value_count; i++) {
        message.values = &values[i];
        if (values[i] != 0)
            otlp_pack(&part.base, &encoder->profiles[i]);
    }
}

struct key_value {
    Pprofd__Otlp__KeyValue pair;
    Pprofd__Otlp__AnyValue value;
};

static Pprofd__Otlp__KeyValue *make_pair(struct key_value *room, const char *key, const char *value)
{
    pprofd__otlp__key_value__init(&room->pair);
    room->value = otlp_text_value(value);
    room->pair.key = (char *)key;
    room->pair.value = &room->value;
    return &room->pair;
}

static void write_resource(struct encoder *encoder, Pprofd__Otlp__ScopeProfiles *scope_profiles,
                           struct output *output)
{
    const size_t count = MINIMUM(encoder->origin->resource_count, (size_t)RESOURCE_ATTRIBUTES_MAX);
    struct output *const strings = &encoder->scratch;
    strings->bytes.size = 0;
    for (size_t i = 0; i < count; i++) {
        add_string(strings, encoder->origin->resource[i].key);
        add_string(strings, encoder->origin->resource[i].value);
    }
    if (strings->error) {
        output->error = strings->error;
        return;
    }
    struct key_value pairs[RESOURCE_ATTRIBUTES_MAX];
    Pprofd__Otlp__KeyValue *pointers[RESOURCE_ATTRIBUTES_MAX];
    const char *cursor = strings->bytes.data;
    for (size_t i = 0; i < count; i++) {
        const char *const key = next_string(&cursor);
        pointers[i] = make_pair(&pairs[i], key, next_string(&cursor));
    }
    Pprofd__Otlp__Resource resource = PPROFD__OTLP__RESOURCE__INIT;
    resource.n_attributes = count;
    resource.attributes = pointers;
    Pprofd__Otlp__ResourceProfiles resource_profiles = PPROFD__OTLP__RESOURCE_PROFILES__INIT;
    resource_profiles.resource = &resource;
    resource_profiles.n_scope_profiles = 1;
    resource_profiles.scope_profiles = &scope_profiles;
    Pprofd__Otlp__ProfilesData part = PPROFD__OTLP__PROFILES_DATA__INIT;
    part.n_resource_profiles = 1;
    part.resource_profiles = (Pprofd__Otlp__ResourceProfiles *[]){&resource_profiles};
    otlp_pack(&part.base, output);
}

/* The default sample type goes first. */
static void write_profiles(struct encoder *encoder, struct output *output)
{
    const struct profile_type *const type = encoder->type;
    ProtobufCBinaryData profiles[SAMPLE_VALUES];
    for (int i = 0; i < type->value_count; i++) {
        const struct output *const profile = &encoder->profiles[i];
        const int place = i == type->default_value ? 0 : i + (i < type->default_value);
        profiles[place] = (ProtobufCBinaryData){profile->bytes.size, profile->bytes.data};
        if (profile->error)
            output->error = profile->error;
    }
    struct key_value name;
    Pprofd__Otlp__Scope scope = PPROFD__OTLP__SCOPE__INIT;
    scope.name = "pprofd";
    scope.version = PACKAGE_VERSION;
    scope.n_attributes = 1;
    scope.attributes = (Pprofd__Otlp__KeyValue *[]){make_pair(&name, "pprofd.profile", type->name)};
    Pprofd__Otlp__ScopeProfiles scope_profiles = PPROFD__OTLP__SCOPE_PROFILES__INIT;
    scope_profiles.scope = &scope;
    scope_profiles.n_profiles = (size_t)type->value_count;
    scope_profiles.profiles = profiles;
    write_resource(encoder, &scope_profiles, output);
}

static void write_dictionary(const struct encoder *encoder, struct output *output)
{
    CLEANUP(output_free) struct output packed = {0};
    otlp_dictionary_write(&encoder->dictionary, &packed);
    if (packed.error)
        output->error = packed.error;
    Pprofd__Otlp__ProfilesData part = PPROFD__OTLP__PROFILES_DATA__INIT;
    part.dictionary = (ProtobufCBinaryData){packed.bytes.size, packed.bytes.data};
    otlp_pack(&part.base, output);
}

void write_otlp(const struct names *names, const struct profile_type *type,
                const struct otlp_origin *origin, struct output *output)
{
    const struct snapshot *const snapshot = names->snapshot;
    CLEANUP(encoder_free)
    struct encoder encoder = {.snapshot = snapshot, .type = type, .origin = origin};
    otlp_dictionary_open(&encoder.dictionary, names);
    const int32_t comments = intern_comments(&encoder);
    for (int i = 0; i < type->value_count; i++)
        write_header(&encoder, i, comments);
    const struct snapshot_sample *const samples = snapshot->samples.data;
    struct value_reader reader = {.type = type, .period = snapshot->period};
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        write_sample(&encoder, &samples[i], &reader);
    write_profiles(&encoder, output);
    write_dictionary(&encoder, output);
}
