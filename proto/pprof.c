/* Writes profile.proto. Protobuf messages that follow one another read as one, so each sample,
 * location, function and string is packed at once as a Profile that holds it alone, and no
 * second copy of the whole is ever built. */
#include "proto/formats.h"
#include "proto/labels.h"
#include "proto/profile.pb-c.h"
#include "proto/table.h"

#include <errno.h>
#include <stdio.h>

enum { LABELS_MAX = 64, INLINED_LINES_MAX = 128 };

struct encoder {
    const struct names *names;
    const struct profile_type *type;
    struct output *output;
    struct table strings;
    struct table functions;
    struct output scratch;
    struct buffer numbers; /* a sample's location ids, or the comments */
};

struct labels {
    Pprofd__Label items[LABELS_MAX];
    Pprofd__Label *pointers[LABELS_MAX];
    size_t count;
};

static void encoder_free(struct encoder *encoder)
{
    table_free(&encoder->strings);
    table_free(&encoder->functions);
    output_free(&encoder->scratch);
    buffer_free(&encoder->numbers);
}

static void pack(struct encoder *encoder, const Pprofd__Profile *part)
{
    uint8_t *const room = output_extend(encoder->output, pprofd__profile__get_packed_size(part));
    if (room)
        pprofd__profile__pack(part, room);
}

/* Passes on a result that is not an error. */
static int32_t check(struct encoder *encoder, int32_t result)
{
    if (result < 0)
        encoder->output->error = result;
    return MAXIMUM(result, 0);
}

static int64_t intern_text(struct encoder *encoder, const char *text, size_t size)
{
    char *clean = (char *)output_as_utf8(&encoder->scratch, text, size);
    check(encoder, encoder->scratch.error);
    const size_t count = table_count(&encoder->strings);
    const int32_t index = table_intern(&encoder->strings, clean, strlen(clean) + 1);
    if ((size_t)index == count) {
        Pprofd__Profile part = PPROFD__PROFILE__INIT;
        part.n_string_table = 1;
        part.string_table = &clean;
        pack(encoder, &part);
    }
    return check(encoder, index);
}

static int64_t intern_string(struct encoder *encoder, const char *string)
{
    /* Most strings have been seen, and are clean as they come. */
    const size_t size = strlen(string);
    const int32_t index = table_find(&encoder->strings, string, size + 1);
    return index >= 0 ? index : intern_text(encoder, string, size);
}

static Pprofd__ValueType encode_value_type(struct encoder *encoder, struct value_type type)
{
    Pprofd__ValueType message = PPROFD__VALUE_TYPE__INIT;
    message.type = intern_string(encoder, type.type);
    message.unit = intern_string(encoder, type.unit);
    return message;
}

static void write_header(struct encoder *encoder)
{
    const struct snapshot *const snapshot = encoder->names->snapshot;
    const struct profile_type *const type = encoder->type;
    Pprofd__ValueType values[SAMPLE_VALUES];
    Pprofd__ValueType *pointers[SAMPLE_VALUES];
    for (int i = 0; i < type->value_count; i++) {
        values[i] = encode_value_type(encoder, type->values[i]);
        pointers[i] = &values[i];
    }
    for (const char *comment = NULL; (comment = next_comment(snapshot, comment));) {
        const int64_t index = intern_string(encoder, comment);
        check(encoder, buffer_append(&encoder->numbers, &index, sizeof index));
    }
    Pprofd__ValueType period_type = encode_value_type(encoder, type->period);
    Pprofd__Profile part = PPROFD__PROFILE__INIT;
    part.n_sample_type = (size_t)type->value_count;
    part.sample_type = pointers;
    part.default_sample_type = intern_string(encoder, type->values[type->default_value].type);
    part.time_nanos = snapshot->time_unix_ns;
    part.duration_nanos = snapshot->duration_ns;
    part.period_type = &period_type;
    part.period = snapshot->period;
    part.n_comment = BUFFER_COUNT(&encoder->numbers, int64_t);
    part.comment = encoder->numbers.data;
    pack(encoder, &part);
}

/* A key may appear once, and a label with neither text nor number means nothing to clients. */
static void add_label(struct labels *labels, int64_t key, int64_t text, int64_t number)
{
    if (key == 0 || (text == 0 && number == 0) || labels->count == LABELS_MAX)
        return;
    for (size_t i = 0; i < labels->count; i++)
        if (labels->items[i].key == key)
            return;
    Pprofd__Label *const label = &labels->items[labels->count];
    pprofd__label__init(label);
    label->key = key;
    label->str = text;
    label->num = number;
    labels->pointers[labels->count++] = label;
}

static void encode_labels(struct encoder *encoder, const struct snapshot_sample *sample,
                          struct labels *labels)
{
    const struct snapshot *const snapshot = encoder->names->snapshot;
    labels->count = 0;
    const int64_t thread = intern_string(encoder, snapshot_text(snapshot, sample->thread));
    add_label(labels, intern_string(encoder, "thread"), thread, 0);
    add_label(labels, intern_string(encoder, "pid"), 0, sample->pid);
    if (snapshot->kind == PROFILE_HEAP)
        add_label(labels, intern_string(encoder, "bytes"), 0, (int64_t)sample->key);
    struct label label;
    for (const char *rest = snapshot_text(snapshot, sample->labels); label_next(&rest, &label);) {
        if (!encoder->type->is_from_file && label_is_reserved(&label))
            continue;
        const int64_t key = intern_text(encoder, label.key, label.key_size);
        add_label(labels, key, intern_text(encoder, label.value, label.value_size), 0);
    }
}

static void write_sample(struct encoder *encoder, const struct snapshot_sample *sample,
                         struct value_reader *reader)
{
    const struct names *const names = encoder->names;
    size_t depth = 0;
    for (int32_t node = sample->node; node >= 0; node = names_caller(names, node))
        depth++;
    encoder->numbers.size = 0;
    uint64_t *const ids = buffer_extend(&encoder->numbers, depth * sizeof *ids);
    if (!ids) {
        check(encoder, -ENOMEM);
        return;
    }
    depth = 0;
    for (int32_t node = sample->node; node >= 0; node = names_caller(names, node))
        ids[depth++] = names_location_index(names, node) + 1;
    int64_t values[SAMPLE_VALUES];
    value_reader_next(reader, sample->values, values);
    struct labels labels;
    encode_labels(encoder, sample, &labels);

    Pprofd__Sample message = PPROFD__SAMPLE__INIT;
    message.n_location_id = depth;
    message.location_id = ids;
    message.n_value = (size_t)encoder->type->value_count;
    message.value = values;
    message.n_label = labels.count;
    message.label = labels.pointers;
    Pprofd__Profile part = PPROFD__PROFILE__INIT;
    part.n_sample = 1;
    part.sample = (Pprofd__Sample *[]){&message};
    pack(encoder, &part);
}

static uint64_t intern_function(struct encoder *encoder, const struct symbol_line *line)
{
    Pprofd__Function message = PPROFD__FUNCTION__INIT;
    message.name = intern_string(encoder, *line->name ? line->name : marker_name(MARKER_NONE));
    message.system_name = intern_string(encoder, line->system_name);
    /* pprof cuts parameters and template arguments out of a name that equals its system name. */
    if (message.system_name == message.name)
        message.system_name = 0;
    message.filename = intern_string(encoder, line->file);
    message.start_line = line->start_line;
    const int64_t key[] = {message.name, message.system_name, message.filename, message.start_line};
    const size_t count = table_count(&encoder->functions);
    message.id = (uint64_t)check(encoder, table_intern(&encoder->functions, key, sizeof key)) + 1;
    if (message.id > count) {
        Pprofd__Profile part = PPROFD__PROFILE__INIT;
        part.n_function = 1;
        part.function = (Pprofd__Function *[]){&message};
        pack(encoder, &part);
    }
    return message.id;
}

static void write_location(struct encoder *encoder, size_t index, Pprofd__Mapping *mappings)
{
    const struct location *const location =
        (const struct location *)encoder->names->locations.data + index;
    Pprofd__Mapping *const mapping = &mappings[location->mapping];
    Pprofd__Line lines[INLINED_LINES_MAX];
    Pprofd__Line *pointers[INLINED_LINES_MAX];
    const size_t count = MINIMUM(location->symbol.count, INLINED_LINES_MAX);
    for (size_t i = 0; i < count; i++) {
        /* The last line is the physical function, however many are passed over. */
        const struct symbol_line *const line =
            &location->symbol.lines[i + 1 < count ? i : location->symbol.count - 1];
        pprofd__line__init(&lines[i]);
        lines[i].function_id = intern_function(encoder, line);
        lines[i].line = line->line;
        pointers[i] = &lines[i];
        mapping->has_filenames |= *line->file != '\0';
        mapping->has_line_numbers |= line->line != 0;
        mapping->has_inline_frames |= line->line != 0 || count > 1;
    }
    Pprofd__Location message = PPROFD__LOCATION__INIT;
    message.id = index + 1;
    message.mapping_id = location->mapping + 1;
    message.address = location->address;
    message.n_line = count;
    message.line = pointers;
    Pprofd__Profile part = PPROFD__PROFILE__INIT;
    part.n_location = 1;
    part.location = (Pprofd__Location *[]){&message};
    pack(encoder, &part);
}

static int64_t intern_build_id(struct encoder *encoder, const struct module_info *module)
{
    char text[BUILD_ID_TEXT_MAX];
    build_id_format(module->build_id, module->build_id_size, text);
    return intern_string(encoder, text);
}

static void write_mapping(struct encoder *encoder, size_t index, Pprofd__Mapping *message)
{
    const struct mapping *const mapping =
        (const struct mapping *)encoder->names->mappings.data + index;
    message->id = index + 1;
    message->memory_start = mapping->start;
    message->memory_limit = mapping->limit;
    message->file_offset = mapping->file_offset;
    message->filename =
        intern_string(encoder, mapping->module ? mapping->module->path : "[pprofd]");
    message->build_id = mapping->module ? intern_build_id(encoder, mapping->module) : 0;
    message->has_functions = true;
    Pprofd__Profile part = PPROFD__PROFILE__INIT;
    part.n_mapping = 1;
    part.mapping = &message;
    pack(encoder, &part);
}

/* Mappings come last, since their locations decide their flags. */
static void write_locations_and_mappings(struct encoder *encoder)
{
    const size_t count = BUFFER_COUNT(&encoder->names->mappings, struct mapping);
    CLEANUP(buffer_free) struct buffer storage = {0};
    Pprofd__Mapping *const mappings = buffer_extend(&storage, count * sizeof *mappings);
    if (!mappings) {
        check(encoder, -ENOMEM);
        return;
    }
    for (size_t i = 0; i < count; i++)
        pprofd__mapping__init(&mappings[i]);
    for (size_t i = 0; i < BUFFER_COUNT(&encoder->names->locations, struct location); i++)
        write_location(encoder, i, mappings);
    for (size_t i = 0; i < count; i++)
        write_mapping(encoder, i, &mappings[i]);
}

void write_pprof(const struct names *names, const struct profile_type *type, struct output *output)
{
    CLEANUP(encoder_free) struct encoder encoder = {.names = names, .type = type, .output = output};
    intern_string(&encoder, "");
    write_header(&encoder);
    const struct snapshot *const snapshot = names->snapshot;
    const struct snapshot_sample *const samples = snapshot->samples.data;
    struct value_reader reader = {.type = type, .period = snapshot->period};
    for (size_t i = 0; i < BUFFER_COUNT(&snapshot->samples, struct snapshot_sample); i++)
        write_sample(&encoder, &samples[i], &reader);
    write_locations_and_mappings(&encoder);
}
