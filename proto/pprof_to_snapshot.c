/* From a pprof message to a named snapshot. The stacks go by way of a chunk. The samples do not,
 * since an entry of a chunk has only two values. */
#include "proto/pprof_message.h"

#include "collector/base/explain.h"
#include "collector/symbol/demangle.h"
#include "proto/chunk_names.h"
#include "proto/labels.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MAPPINGS_MAX = 4000, /* a snapshot of a chunk has room for a few more */
    TEXT_BYTES_MAX = 8192,
    LABELS_MAX = 64,
    LABEL_BYTES_MAX = 1024,
    COMMENTS_MAX = 1000,
    /* Frames, inlined ones too, and bytes of labels, over all samples. It bounds the time. */
    EXPANDED_MAX = 256 << 20,
};

/* Locations with no address of their own get one here, beyond any real one. */
#define UNMAPPED_START (UINT64_C(0x7ffe) << FRAME_OFFSET_BITS)

struct reader {
    const Pprofd__Profile *message;
    struct reason *why;
    int error; /* the first; `why` explains it, unless it is -ENOMEM */
    struct chunk chunk;
    struct table mapping_ids, function_ids, location_ids; /* numbered as in the message */
    struct table addresses;
    struct buffer texts;     /* uint32_t for each string: its text in the chunk, or 0 */
    struct buffer functions; /* struct chunk_line for each, with no line */
    struct buffer locations; /* uint32_t for each: its row in the chunk */
    struct buffer samples;   /* struct snapshot_sample, whose texts are the chunk's */
    struct output labels;
    size_t expanded;
    size_t unnamed;
    bool labels_cut;
    bool has_diff_base;
};

static void reader_free(struct reader *reader)
{
    chunk_free(&reader->chunk);
    table_free(&reader->mapping_ids);
    table_free(&reader->function_ids);
    table_free(&reader->location_ids);
    table_free(&reader->addresses);
    buffer_free(&reader->texts);
    buffer_free(&reader->functions);
    buffer_free(&reader->locations);
    buffer_free(&reader->samples);
    output_free(&reader->labels);
}

static bool is_going(struct reader *reader)
{
    if (reader->error == 0 && reader->chunk.error < 0)
        reader->error = explain(reader->why, reader->chunk.error,
                                "is over the limit of %zu distinct frames in its call-tree, or has "
                                "too many names or labels",
                                chunk_schemas[CHUNK_NODES].rows_max);
    if (reader->error == 0 && reader->expanded > EXPANDED_MAX)
        reader->error = explain(reader->why, -EFBIG,
                                "is over the limit of %d frames and bytes of labels", EXPANDED_MAX);
    return reader->error == 0;
}

static void check(struct reader *reader, int result)
{
    if (result < 0 && reader->error == 0)
        reader->error = result;
}

static void add_id(struct reader *reader, struct table *ids, uint64_t id, const char *what)
{
    const size_t count = table_count(ids);
    check(reader, table_intern(ids, &id, sizeof id));
    if (reader->error == 0 && (id == 0 || table_count(ids) == count))
        reader->error =
            explain(reader->why, -EBADMSG, "is damaged: a %s has the id %" PRIu64 ", which is %s",
                    what, id, id == 0 ? "reserved" : "repeated");
}

/* Its place in the message, or a negative number after a failure. */
static int32_t find_id(struct reader *reader, const struct table *ids, uint64_t id,
                       const char *what)
{
    const int32_t index = table_find(ids, &id, sizeof id);
    if (index < 0 && reader->error == 0)
        reader->error =
            explain(reader->why, -EBADMSG,
                    "is damaged: it refers to %s %" PRIu64 ", which it does not have", what, id);
    return index;
}

static uint64_t intern_string(struct reader *reader, int64_t index)
{
    uint32_t *const known = (uint32_t *)reader->texts.data + index;
    if (*known == 0) {
        char text[TEXT_BYTES_MAX];
        const char *const string = reader->message->string_table[index];
        *(char *)mempcpy(text, string, strnlen(string, sizeof text - 1)) = '\0';
        *known = (uint32_t)chunk_intern_text(&reader->chunk, text);
    }
    return *known;
}

static void add_function(struct reader *reader, const Pprofd__Function *function)
{
    add_id(reader, &reader->function_ids, function->id, "function");
    struct chunk_line line = {.name = intern_string(reader, function->name),
                              .system_name = intern_string(reader, function->system_name),
                              .file = intern_string(reader, function->filename),
                              .start_line = (uint64_t)function->start_line};
    if (line.name == 0)
        line.name = line.system_name;
    if (line.name == line.system_name && chunk_text(&reader->chunk, line.name)[0] == '_') {
        char name[SYMBOL_NAME_MAX];
        readable_name(chunk_text(&reader->chunk, line.name), name);
        line.name = chunk_intern_text(&reader->chunk, name);
        reader->expanded += sizeof name / sizeof(uint64_t);
    }
    check(reader, buffer_append(&reader->functions, &line, sizeof line));
}

static uint64_t intern_mapping(struct reader *reader, const Pprofd__Mapping *mapping)
{
    return chunk_intern(
        &reader->chunk, CHUNK_MAPPINGS,
        &(struct chunk_mapping){.path = intern_string(reader, mapping->filename),
                                .build_id = intern_string(reader, mapping->build_id),
                                .start = mapping->memory_start,
                                .limit = mapping->memory_limit,
                                .file_offset = mapping->file_offset});
}

/* "libfoo.so+0x1a40", as for code outside every symbol. */
static uint64_t name_by_address(struct reader *reader, const Pprofd__Mapping *mapping,
                                uint64_t address)
{
    const char *const path =
        mapping ? chunk_text(&reader->chunk, intern_string(reader, mapping->filename)) : "";
    char name[MODULE_PATH_MAX] = "[unknown]";
    if (mapping && *path && address != 0 && address >= mapping->memory_start)
        (void)snprintf(name, sizeof name, "%.255s+0x%" PRIx64, basename(path),
                       address - mapping->memory_start + mapping->file_offset);
    else if (address != 0)
        (void)snprintf(name, sizeof name, "0x%" PRIx64, address);
    return chunk_intern_text(&reader->chunk, name);
}

/* Returns the innermost. */
static uint64_t intern_lines(struct reader *reader, const Pprofd__Location *location,
                             const Pprofd__Mapping *mapping)
{
    uint64_t outer = 0;
    bool is_unnamed = false;
    for (size_t i = MAXIMUM(location->n_line, 1); i-- > 0;) {
        const Pprofd__Line *const source = location->n_line > 0 ? location->line[i] : NULL;
        const int32_t function =
            source && source->function_id != 0
                ? find_id(reader, &reader->function_ids, source->function_id, "function")
                : -1;
        struct chunk_line line = {0};
        if (function >= 0)
            line = ((const struct chunk_line *)reader->functions.data)[function];
        is_unnamed |= line.name == 0;
        if (line.name == 0)
            line.name = name_by_address(reader, mapping, location->address);
        line.line = source ? (uint64_t)source->line : 0;
        line.inlined_in = outer;
        outer = chunk_intern(&reader->chunk, CHUNK_LINES, &line);
    }
    reader->unnamed += is_unnamed;
    return outer;
}

/* Whether no earlier location has it. */
static bool claim_address(struct reader *reader, uint64_t mapping, uint64_t address)
{
    const uint64_t key[] = {mapping, frame_offset(address)};
    const size_t count = table_count(&reader->addresses);
    check(reader, table_intern(&reader->addresses, key, sizeof key));
    return table_count(&reader->addresses) > count;
}

static void add_location(struct reader *reader, const Pprofd__Location *location)
{
    add_id(reader, &reader->location_ids, location->id, "location");
    const int32_t index = location->mapping_id != 0 ? find_id(reader, &reader->mapping_ids,
                                                              location->mapping_id, "mapping")
                                                    : -1;
    const Pprofd__Mapping *const mapping = index >= 0 ? reader->message->mapping[index] : NULL;
    struct chunk_location row = {
        .mapping = mapping && index < MAPPINGS_MAX ? intern_mapping(reader, mapping) : 0,
        .address = location->address,
        .line = intern_lines(reader, location, mapping)};
    if (row.mapping == 0 || row.address == 0 || !claim_address(reader, row.mapping, row.address)) {
        const struct chunk_mapping unmapped = {.is_generated = true, .start = UNMAPPED_START};
        row.mapping = chunk_intern(&reader->chunk, CHUNK_MAPPINGS, &unmapped);
        row.address = UNMAPPED_START + table_count(&reader->location_ids);
    }
    const uint32_t number = (uint32_t)chunk_intern(&reader->chunk, CHUNK_LOCATIONS, &row);
    check(reader, buffer_append(&reader->locations, &number, sizeof number));
}

/* The `reserved` characters, which would end it in a snapshot's labels, become spaces. */
static void write_label_part(struct reader *reader, const char *text, const char *reserved)
{
    const size_t size = strnlen(text, LABEL_BYTES_MAX);
    char *const copy = output_extend(&reader->labels, size);
    for (size_t i = 0; copy && i < size; i++)
        copy[i] = strchr(reserved, text[i]) ? ' ' : text[i];
    reader->labels_cut |= text[size] != '\0';
}

/* A snapshot has numbers only for the pid and a block's size, so the others become text. */
static void write_label(struct reader *reader, const Pprofd__Label *label)
{
    char *const *const strings = reader->message->string_table;
    write_label_part(reader, strings[label->key], "=\n");
    output_string(&reader->labels, "=");
    if (label->str == 0)
        output_format(&reader->labels, "%" PRId64 "%s", label->num, label->num_unit ? " " : "");
    write_label_part(reader, strings[label->str ? label->str : label->num_unit], "\n");
    output_string(&reader->labels, "\n");
}

static void take_labels(struct reader *reader, const Pprofd__Sample *source, enum profile_kind kind,
                        struct snapshot_sample *sample)
{
    reader->labels.bytes.size = 0;
    reader->labels_cut |= source->n_label > LABELS_MAX;
    for (size_t i = 0; i < MINIMUM(source->n_label, LABELS_MAX); i++) {
        const Pprofd__Label *const label = source->label[i];
        const char *const key = reader->message->string_table[label->key];
        const bool is_positive = label->str == 0 && label->num > 0;
        if (label->str != 0 && strcmp(key, "thread") == 0)
            sample->thread = (uint32_t)intern_string(reader, label->str);
        else if (is_positive && label->num <= INT32_MAX && strcmp(key, "pid") == 0)
            sample->pid = (int32_t)label->num;
        else if (is_positive && kind == PROFILE_HEAP && strcmp(key, "bytes") == 0)
            sample->key = (uint64_t)label->num;
        else if (label->str != 0 || label->num != 0 || label->num_unit != 0)
            write_label(reader, label);
    }
    output_bytes(&reader->labels, "", 1);
    check(reader, reader->labels.error);
    reader->expanded += reader->labels.bytes.size;
    if (reader->error < 0)
        return;
    sample->labels = (uint32_t)chunk_intern_text(&reader->chunk, reader->labels.bytes.data);
    reader->has_diff_base |= labels_mark_diff_base(reader->labels.bytes.data);
}

static void add_sample(struct reader *reader, const Pprofd__Sample *source,
                       const struct profile_type *type, const size_t columns[SAMPLE_VALUES])
{
    uint64_t node = 0;
    for (size_t i = source->n_location_id; i-- > 0;) {
        const int32_t index =
            find_id(reader, &reader->location_ids, source->location_id[i], "location");
        if (index < 0 || !is_going(reader))
            return;
        const struct chunk_node row = {((const uint32_t *)reader->locations.data)[index], node};
        node = chunk_intern(&reader->chunk, CHUNK_NODES, &row);
        reader->expanded += MAXIMUM(reader->message->location[index]->n_line, 1);
    }
    struct snapshot_sample sample = {.node = (int32_t)node - 1};
    for (int i = 0; i < type->value_count; i++)
        sample.values[i] = source->value[columns[i]];
    take_labels(reader, source, type->kind, &sample);
    check(reader, buffer_append(&reader->samples, &sample, sizeof sample));
}

/* Gives the samples their texts in the snapshot, before that takes over the chunk. */
static void move_samples(struct reader *reader, struct snapshot *snapshot)
{
    const size_t text_count = chunk_count(&reader->chunk, CHUNK_TEXTS) + 1;
    CLEANUP(buffer_free) struct buffer storage = {0};
    int32_t *const offsets = buffer_extend(&storage, text_count * sizeof *offsets);
    check(reader, offsets ? 0 : -ENOMEM);
    struct snapshot_sample *const samples = reader->samples.data;
    for (size_t i = 0; offsets && i < BUFFER_COUNT(&reader->samples, struct snapshot_sample); i++) {
        uint32_t *const texts[] = {&samples[i].thread, &samples[i].labels};
        for (size_t j = 0; j < COUNT_OF(texts); j++) {
            int32_t *const offset = &offsets[*texts[j]];
            if (*offset == 0)
                *offset = snapshot_add_text(snapshot, chunk_text(&reader->chunk, *texts[j]));
            check(reader, *offset);
            *texts[j] = (uint32_t)*offset;
        }
    }
    snapshot->samples = reader->samples;
    reader->samples = (struct buffer){0};
}

/* The file's own, and then one for each thing that is not shown as the file has it. */
static void add_comments(struct reader *reader, struct snapshot *snapshot)
{
    const Pprofd__Profile *const message = reader->message;
    for (size_t i = 0; i < MINIMUM(message->n_comment, COMMENTS_MAX); i++) {
        const char *const comment = message->string_table[message->comment[i]];
        check(reader,
              buffer_append(&snapshot->comments, comment, strnlen(comment, TEXT_BYTES_MAX)));
        check(reader, buffer_append(&snapshot->comments, "", 1));
    }
    if (message->n_comment > COMMENTS_MAX)
        check(reader, snapshot_add_comment(snapshot, "the file has %zu more comments",
                                           message->n_comment - COMMENTS_MAX));
    if (message->n_sample_type > SAMPLE_VALUES)
        check(reader, snapshot_add_comment(snapshot,
                                           "of the file's %zu sample types only %d are read: the "
                                           "first ones and the default one",
                                           message->n_sample_type, SAMPLE_VALUES));
    if (reader->unnamed > 0)
        check(reader,
              snapshot_add_comment(snapshot,
                                   "%zu of the file's %zu locations have no name in it, and "
                                   "show their address unless a debug file names them",
                                   reader->unnamed, message->n_location));
    if (reader->labels_cut)
        check(reader, snapshot_add_comment(snapshot, "labels are cut to %d a sample, of %d bytes",
                                           LABELS_MAX, LABEL_BYTES_MAX));
    if (*message->string_table[message->drop_frames])
        check(reader,
              snapshot_add_comment(snapshot, "frames are shown that the file asks to hide: %.200s",
                                   message->string_table[message->drop_frames]));
}

int pprof_message_convert(const Pprofd__Profile *message, struct pprof_file *file,
                          struct reason *why)
{
    CLEANUP(reader_free) struct reader reader = {message, .why = why};
    size_t columns[SAMPLE_VALUES];
    pprof_message_find_type(message, file, columns);
    if (!buffer_extend(&reader.texts, message->n_string_table * sizeof(uint32_t)))
        return -ENOMEM;
    for (size_t i = 0; is_going(&reader) && i < message->n_mapping; i++)
        add_id(&reader, &reader.mapping_ids, message->mapping[i]->id, "mapping");
    for (size_t i = 0; is_going(&reader) && i < message->n_function; i++)
        add_function(&reader, message->function[i]);
    for (size_t i = 0; is_going(&reader) && i < message->n_location; i++)
        add_location(&reader, message->location[i]);
    for (size_t i = 0; is_going(&reader) && i < message->n_sample; i++)
        add_sample(&reader, message->sample[i], &file->type, columns);
    const struct chunk_state state = {
        .program = message->n_mapping > 0 ? intern_mapping(&reader, message->mapping[0]) : 0};
    chunk_append(&reader.chunk, CHUNK_STATES, &state);
    if (!is_going(&reader))
        return reader.error;

    struct snapshot *const snapshot = &file->snapshot;
    move_samples(&reader, snapshot);
    add_comments(&reader, snapshot);
    check(&reader, chunk_to_snapshot(&reader.chunk, snapshot));
    file->type.has_diff_base = reader.has_diff_base;
    snapshot->kind = file->type.kind;
    snapshot->time_unix_ns = message->time_nanos;
    snapshot->duration_ns = MAXIMUM(message->duration_nanos, 0);
    snapshot->period = MAXIMUM(message->period, 0);
    return reader.error;
}
