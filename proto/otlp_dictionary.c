#include "proto/otlp_dictionary.h"

#include <errno.h>
#include <string.h>

enum { INLINED_LINES_MAX = 128 };

void otlp_pack(const ProtobufCMessage *message, struct output *output)
{
    uint8_t *const room = output_extend(output, protobuf_c_message_get_packed_size(message));
    if (room)
        protobuf_c_message_pack(message, room);
}

Pprofd__Otlp__AnyValue otlp_text_value(const char *text)
{
    Pprofd__Otlp__AnyValue value = PPROFD__OTLP__ANY_VALUE__INIT;
    value.value_case = PPROFD__OTLP__ANY_VALUE__VALUE_TEXT;
    value.text = (char *)text;
    return value;
}

Pprofd__Otlp__AnyValue otlp_integer_value(int64_t integer)
{
    Pprofd__Otlp__AnyValue value = PPROFD__OTLP__ANY_VALUE__INIT;
    value.value_case = PPROFD__OTLP__ANY_VALUE__VALUE_INTEGER;
    value.integer = integer;
    return value;
}

/* Passes on a result that is not an error. */
static int32_t check(struct otlp_dictionary *dictionary, int32_t result)
{
    if (result < 0 && dictionary->error == 0)
        dictionary->error = result;
    return MAXIMUM(result, 0);
}

static void write_row(enum otlp_table table, ProtobufCBinaryData *row, struct output *output)
{
    Pprofd__Otlp__Dictionary part = PPROFD__OTLP__DICTIONARY__INIT;
    const struct {
        size_t *count;
        ProtobufCBinaryData **rows;
    } fields[OTLP_TABLE_COUNT] = {
        [OTLP_MAPPINGS] = {&part.n_mapping_table, &part.mapping_table},
        [OTLP_LOCATIONS] = {&part.n_location_table, &part.location_table},
        [OTLP_FUNCTIONS] = {&part.n_function_table, &part.function_table},
        [OTLP_LINKS] = {&part.n_link_table, &part.link_table},
        [OTLP_STRINGS] = {&part.n_string_table, &part.string_table},
        [OTLP_ATTRIBUTES] = {&part.n_attribute_table, &part.attribute_table},
        [OTLP_STACKS] = {&part.n_stack_table, &part.stack_table},
    };
    *fields[table].count = 1;
    *fields[table].rows = row;
    otlp_pack(&part.base, output);
}

/* The empty row is not in `rows`. */
static int32_t intern_bytes(struct otlp_dictionary *dictionary, enum otlp_table table,
                            const void *bytes, size_t size)
{
    if (size == 0 || dictionary->error)
        return 0;
    const size_t count = table_count(&dictionary->rows[table]);
    const int32_t number = table_intern(&dictionary->rows[table], bytes, size);
    if ((size_t)number == count)
        write_row(table, &(ProtobufCBinaryData){size, (uint8_t *)bytes},
                  &dictionary->fields[table]);
    check(dictionary, dictionary->fields[table].error);
    return check(dictionary, number) + 1;
}

static int32_t intern(struct otlp_dictionary *dictionary, enum otlp_table table,
                      const ProtobufCMessage *message)
{
    struct output *const packed = &dictionary->packed;
    packed->bytes.size = 0;
    otlp_pack(message, packed);
    check(dictionary, packed->error);
    return intern_bytes(dictionary, table, packed->bytes.data, packed->bytes.size);
}

void otlp_dictionary_open(struct otlp_dictionary *dictionary, const struct names *names)
{
    *dictionary = (struct otlp_dictionary){.names = names};
    const size_t locations = BUFFER_COUNT(&names->locations, struct location);
    const size_t nodes = BUFFER_COUNT(&names->snapshot->nodes, struct snapshot_node);
    if (!buffer_extend(&dictionary->locations, locations * sizeof(int32_t)) ||
        !buffer_extend(&dictionary->stacks, nodes * sizeof(int32_t)))
        dictionary->error = -ENOMEM;
    for (enum otlp_table table = 0; table < OTLP_TABLE_COUNT; table++) {
        write_row(table, &(ProtobufCBinaryData){0, (uint8_t *)""}, &dictionary->fields[table]);
        check(dictionary, dictionary->fields[table].error);
    }
}

void otlp_dictionary_free(struct otlp_dictionary *dictionary)
{
    for (enum otlp_table table = 0; table < OTLP_TABLE_COUNT; table++) {
        table_free(&dictionary->rows[table]);
        output_free(&dictionary->fields[table]);
    }
    buffer_free(&dictionary->locations);
    buffer_free(&dictionary->stacks);
    buffer_free(&dictionary->frames);
    output_free(&dictionary->packed);
    output_free(&dictionary->text);
}

int32_t otlp_text(struct otlp_dictionary *dictionary, const char *text, size_t size)
{
    /* Most strings have been seen, and are clean as they come. */
    const int32_t known = table_find(&dictionary->rows[OTLP_STRINGS], text, size);
    if (known >= 0)
        return known + 1;
    const char *const clean = output_as_utf8(&dictionary->text, text, size);
    check(dictionary, dictionary->text.error);
    return intern_bytes(dictionary, OTLP_STRINGS, clean, strlen(clean));
}

int32_t otlp_string(struct otlp_dictionary *dictionary, const char *string)
{
    return otlp_text(dictionary, string, strlen(string));
}

int32_t otlp_attribute(struct otlp_dictionary *dictionary, int32_t key,
                       Pprofd__Otlp__AnyValue *value, int32_t unit)
{
    Pprofd__Otlp__Attribute message = PPROFD__OTLP__ATTRIBUTE__INIT;
    message.key_strindex = key;
    message.value = value;
    message.unit_strindex = unit;
    return intern(dictionary, OTLP_ATTRIBUTES, &message.base);
}

int32_t otlp_link(struct otlp_dictionary *dictionary, const struct trace_span *span)
{
    Pprofd__Otlp__Link message = PPROFD__OTLP__LINK__INIT;
    message.trace_id = (ProtobufCBinaryData){TRACE_ID_BYTES, (uint8_t *)span->trace_id};
    message.span_id = (ProtobufCBinaryData){SPAN_ID_BYTES, (uint8_t *)span->span_id};
    return intern(dictionary, OTLP_LINKS, &message.base);
}

/* OTLP allows no mapping without a build id. */
static int32_t intern_mapping(struct otlp_dictionary *dictionary, const struct mapping *mapping)
{
    if (!mapping->module || mapping->module->build_id_size == 0)
        return 0;
    char build_id[BUILD_ID_TEXT_MAX];
    build_id_format(mapping->module->build_id, mapping->module->build_id_size, build_id);
    Pprofd__Otlp__AnyValue value = otlp_text_value(build_id);
    int32_t attribute = otlp_attribute(
        dictionary, otlp_string(dictionary, "process.executable.build_id.gnu"), &value, 0);
    Pprofd__Otlp__Mapping message = PPROFD__OTLP__MAPPING__INIT;
    message.memory_start = mapping->start;
    message.memory_limit = mapping->limit;
    message.file_offset = mapping->file_offset;
    message.filename_strindex = otlp_string(dictionary, mapping->module->path);
    message.n_attribute_indices = 1;
    message.attribute_indices = &attribute;
    return intern(dictionary, OTLP_MAPPINGS, &message.base);
}

static int32_t intern_function(struct otlp_dictionary *dictionary, const struct symbol_line *line)
{
    Pprofd__Otlp__Function message = PPROFD__OTLP__FUNCTION__INIT;
    message.name_strindex =
        otlp_string(dictionary, *line->name ? line->name : marker_name(MARKER_NONE));
    message.system_name_strindex = otlp_string(dictionary, line->system_name);
    message.filename_strindex = otlp_string(dictionary, line->file);
    message.start_line = line->start_line;
    return intern(dictionary, OTLP_FUNCTIONS, &message.base);
}

static int32_t intern_location(struct otlp_dictionary *dictionary, const struct location *location)
{
    const struct mapping *const mappings = dictionary->names->mappings.data;
    Pprofd__Otlp__Line lines[INLINED_LINES_MAX];
    Pprofd__Otlp__Line *pointers[INLINED_LINES_MAX];
    const size_t count = MINIMUM(location->symbol.count, INLINED_LINES_MAX);
    for (size_t i = 0; i < count; i++) {
        /* The last line is the physical function, however many are passed over. */
        const struct symbol_line *const line =
            &location->symbol.lines[i + 1 < count ? i : location->symbol.count - 1];
        pprofd__otlp__line__init(&lines[i]);
        lines[i].function_index = intern_function(dictionary, line);
        lines[i].line = line->line;
        pointers[i] = &lines[i];
    }
    Pprofd__Otlp__Location message = PPROFD__OTLP__LOCATION__INIT;
    message.mapping_index = intern_mapping(dictionary, &mappings[location->mapping]);
    message.address = mappings[location->mapping].module ? location->address : 0;
    message.n_lines = count;
    message.lines = pointers;
    return intern(dictionary, OTLP_LOCATIONS, &message.base);
}

int32_t otlp_stack(struct otlp_dictionary *dictionary, int32_t leaf)
{
    const struct names *const names = dictionary->names;
    int32_t *const stacks = dictionary->stacks.data, *const locations = dictionary->locations.data;
    if (dictionary->error)
        return 0;
    if (stacks[leaf] != 0)
        return stacks[leaf];
    dictionary->frames.size = 0;
    for (int32_t node = leaf; node >= 0; node = names_caller(names, node)) {
        int32_t *const location = &locations[names_location_index(names, node)];
        if (*location == 0)
            *location = intern_location(dictionary, names_location(names, node));
        check(dictionary, buffer_append(&dictionary->frames, location, sizeof *location));
    }
    Pprofd__Otlp__Stack message = PPROFD__OTLP__STACK__INIT;
    message.n_location_indices = BUFFER_COUNT(&dictionary->frames, int32_t);
    message.location_indices = dictionary->frames.data;
    stacks[leaf] = intern(dictionary, OTLP_STACKS, &message.base);
    return stacks[leaf];
}

void otlp_dictionary_write(const struct otlp_dictionary *dictionary, struct output *output)
{
    if (dictionary->error)
        output->error = dictionary->error;
    for (const struct output *each = dictionary->fields;
         each < dictionary->fields + OTLP_TABLE_COUNT; each++)
        output_bytes(output, each->bytes.data, each->bytes.size);
}
