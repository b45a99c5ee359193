/* A snapshot's frame is a module and an offset, and has one name. A chunk may have several
 * locations at one address, as when a file with no build id was replaced. So each further one gets
 * a further copy of the module. */
#include "proto/chunk_names.h"

#include "collector/base/clock.h"
#include "collector/base/settings.h"
#include "proto/chunk_shortfalls.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Past these, a location keeps its function, file and line, but not its mapping or inlining. */
enum { MODULES_MAX = 4096, COPIES_MAX = 16 };
enum { FRAME_TEXT_MAX = 8192, HISTORY_WALL_HZ = 1 };

/* A module's serial. */
#define SERIAL(mapping, copy) ((mapping)*COPIES_MAX + (copy))

struct place {
    uint64_t serial;
    uint64_t offset;
};

struct chunk_symbols {
    struct snapshot_names names;
    struct chunk chunk;
    struct table places;
    struct buffer symbols; /* struct stored_symbol, for each of `places` */
    struct buffer lines;   /* struct symbol_line */
};

struct stored_symbol {
    size_t first_line;
    uint32_t count;
    enum shortfall shortfall;
};

struct conversion {
    struct chunk_symbols *kept;
    const struct chunk *chunk;
    struct snapshot *snapshot;
    struct table serials; /* numbered as the snapshot's modules are */
    bool failed;
};

static const struct symbol_line unknown_line = {"[unknown]", "", "", 0, 0};

static void find(const struct snapshot_names *names, const struct module_info *module,
                 uint64_t offset, struct symbol *symbol)
{
    const struct chunk_symbols *const kept = (const struct chunk_symbols *)names;
    const struct place place = {module->serial, offset};
    const int32_t index = table_find(&kept->places, &place, sizeof place);
    const struct stored_symbol *const stored =
        index < 0 ? NULL : (const struct stored_symbol *)kept->symbols.data + index;
    *symbol =
        stored && stored->count > 0
            ? (struct symbol){(const struct symbol_line *)kept->lines.data + stored->first_line,
                              stored->count, stored->shortfall}
            : (struct symbol){&unknown_line, 1, SHORTFALL_NONE};
}

static void destroy(struct snapshot_names *names)
{
    struct chunk_symbols *const kept = (struct chunk_symbols *)names;
    chunk_free(&kept->chunk);
    table_free(&kept->places);
    buffer_free(&kept->symbols);
    buffer_free(&kept->lines);
    free(kept);
}

static int32_t checked(struct conversion *conversion, int32_t result)
{
    conversion->failed |= result < 0;
    return MAXIMUM(result, 0);
}

/* Frames' offsets have 48 bits, so a mapping beyond them counts from its start. */
static uint64_t bias_of(const struct chunk_mapping *mapping)
{
    return mapping->start >> FRAME_OFFSET_BITS ? mapping->start : 0;
}

/* The module's index, or -1 if there is no room for it. */
static int32_t intern_module(struct conversion *conversion, uint64_t serial)
{
    const size_t count = table_count(&conversion->serials);
    const int32_t known = table_find(&conversion->serials, &serial, sizeof serial);
    if (known >= 0 || count == MODULES_MAX)
        return MAXIMUM(known, -1);
    const struct chunk *const chunk = conversion->chunk;
    const struct chunk_mapping *const mapping =
        chunk_row(chunk, CHUNK_MAPPINGS, serial / COPIES_MAX);
    struct module_info module = {.serial = serial,
                                 .start = mapping->start,
                                 .limit = mapping->limit,
                                 .file_offset = mapping->file_offset,
                                 .bias = bias_of(mapping),
                                 .kind = mapping->is_generated ? MODULE_ANONYMOUS : MODULE_ELF};
    (void)snprintf(module.path, sizeof module.path, "%s", chunk_text(chunk, mapping->path));
    for (const char *digits = chunk_text(chunk, mapping->build_id);
         digits[0] && digits[1] && module.build_id_size < BUILD_ID_MAX; digits += 2)
        module.build_id[module.build_id_size++] =
            (uint8_t)strtoul((const char[]){digits[0], digits[1], '\0'}, NULL, 16);
    checked(conversion, table_intern(&conversion->serials, &serial, sizeof serial));
    return checked(conversion, snapshot_add_module(conversion->snapshot, &module));
}

static void add_symbol(struct conversion *conversion, const struct chunk_location *location)
{
    struct chunk_symbols *const kept = conversion->kept;
    const struct chunk *const chunk = conversion->chunk;
    struct stored_symbol symbol = {
        .first_line = BUFFER_COUNT(&kept->lines, struct symbol_line),
        .shortfall = chunk_shortfalls[location->shortfall < COUNT_OF(chunk_shortfalls)
                                          ? location->shortfall
                                          : CHUNK_SHORTFALL_EARLY]};
    for (uint64_t number = location->line; number != 0; symbol.count++) {
        const struct chunk_line *const line = chunk_row(chunk, CHUNK_LINES, number);
        const struct symbol_line copy = {
            chunk_text(chunk, line->name), chunk_text(chunk, line->system_name),
            chunk_text(chunk, line->file), (uint32_t)line->line, (uint32_t)line->start_line};
        checked(conversion, buffer_append(&kept->lines, &copy, sizeof copy));
        number = line->inlined_in;
    }
    checked(conversion, buffer_append(&kept->symbols, &symbol, sizeof symbol));
}

static frame_t text_frame(struct conversion *conversion, const struct chunk_location *location)
{
    const struct chunk *const chunk = conversion->chunk;
    const struct chunk_line *const line = chunk_row(chunk, CHUNK_LINES, location->line);
    const char *const name = chunk_text(chunk, line->name), *const file =
                                                                chunk_text(chunk, line->file);
    char text[2 * FRAME_TEXT_MAX + 32];
    (void)snprintf(text, sizeof text, "%.*s\n%.*s\n%u",
                   (int)MINIMUM(strcspn(name, "\n"), FRAME_TEXT_MAX), name,
                   (int)MINIMUM(strcspn(file, "\n"), FRAME_TEXT_MAX), file, (uint32_t)line->line);
    return frame_make(FRAME_TEXT,
                      (uint64_t)checked(conversion, snapshot_add_text(conversion->snapshot, text)));
}

static frame_t frame_of(struct conversion *conversion, const struct chunk_location *location)
{
    struct table *const places = &conversion->kept->places;
    const struct chunk_mapping *const mapping =
        chunk_row(conversion->chunk, CHUNK_MAPPINGS, location->mapping);
    for (uint64_t copy = 0; location->mapping != 0 && copy < COPIES_MAX; copy++) {
        const struct place place = {SERIAL(location->mapping, copy),
                                    frame_offset(location->address - bias_of(mapping))};
        if (table_find(places, &place, sizeof place) >= 0)
            continue;
        const int32_t module = intern_module(conversion, place.serial);
        if (module < 0)
            break;
        checked(conversion, table_intern(places, &place, sizeof place));
        add_symbol(conversion, location);
        return frame_make(FRAME_FIRST_MODULE + (uint32_t)module, place.offset);
    }
    return text_frame(conversion, location);
}

/* Each of the snapshot's nodes is the chunk's less one. */
static void add_nodes(struct conversion *conversion)
{
    const struct chunk *const chunk = conversion->chunk;
    CLEANUP(free_pointer)
    frame_t *frames = calloc(chunk_count(chunk, CHUNK_LOCATIONS) + 1, sizeof *frames);
    conversion->failed |= !frames;
    for (size_t i = 1; !conversion->failed && i <= chunk_count(chunk, CHUNK_NODES); i++) {
        const struct chunk_node *const node = chunk_row(chunk, CHUNK_NODES, i);
        if (frames[node->location] == 0)
            frames[node->location] =
                frame_of(conversion, chunk_row(chunk, CHUNK_LOCATIONS, node->location));
        checked(conversion, snapshot_add_node(conversion->snapshot, frames[node->location],
                                              (int32_t)node->caller - 1));
    }
}

/* `offsets` has a place for each of the chunk's texts. */
static uint32_t copy_text(struct conversion *conversion, uint32_t *offsets, uint64_t number)
{
    if (number != 0 && offsets[number] == 0)
        offsets[number] =
            (uint32_t)checked(conversion, snapshot_add_text(conversion->snapshot,
                                                            chunk_text(conversion->chunk, number)));
    return offsets[number];
}

static void add_samples(struct conversion *conversion)
{
    const struct chunk *const chunk = conversion->chunk;
    CLEANUP(free_pointer)
    uint32_t *offsets = calloc(chunk_count(chunk, CHUNK_TEXTS) + 1, sizeof *offsets);
    conversion->failed |= !offsets;
    FOR_EACH_CHUNK_ENTRY (entry, chunk) {
        const struct chunk_site *const site = chunk_site_of(chunk, entry);
        if (conversion->failed)
            return;
        if (site->series == SERIES_COMMENT) {
            checked(conversion, snapshot_add_comment(conversion->snapshot, "%s",
                                                     chunk_text(chunk, site->labels)));
            continue;
        }
        struct snapshot_sample sample = {.node = (int32_t)site->node - 1,
                                         .pid = (int32_t)site->pid,
                                         .thread = copy_text(conversion, offsets, site->thread),
                                         .labels = copy_text(conversion, offsets, site->labels),
                                         .key = site->key};
        if (span_is_set(&site->span))
            sample.labels =
                (uint32_t)checked(conversion, snapshot_add_span_labels(conversion->snapshot,
                                                                       &site->span, sample.labels));
        memcpy(sample.values + (site->series == SERIES_LIVE ? COUNT_OF(entry->values) : 0),
               entry->values, sizeof entry->values);
        checked(conversion, snapshot_add_sample(conversion->snapshot, &sample));
    }
}

int chunk_to_snapshot(struct chunk *chunk, struct snapshot *snapshot)
{
    struct chunk_symbols *const kept = chunk->error ? NULL : malloc(sizeof *kept);
    if (!kept)
        return chunk->error ? chunk->error : -ENOMEM;
    *kept = (struct chunk_symbols){.names = {find, destroy}, .chunk = *chunk};
    *chunk = (struct chunk){0};
    snapshot->names = &kept->names;

    struct conversion conversion = {kept, &kept->chunk, .snapshot = snapshot};
    const struct chunk_state *const state = chunk_state(&kept->chunk);
    snapshot->time_unix_ns = state->since_ms * MILLISECOND_NS;
    snapshot->duration_ns = (state->until_ms - state->since_ms) * MILLISECOND_NS;
    checked(&conversion, snapshot_add_text(snapshot, ""));
    if (state->program != 0)
        intern_module(&conversion, SERIAL(state->program, 0));
    add_nodes(&conversion);
    add_samples(&conversion);
    table_free(&conversion.serials);
    return conversion.failed ? -ENOMEM : 0;
}

int stored_snapshot(struct chunk *chunk, enum profile_kind kind, struct snapshot *snapshot)
{
    const struct chunk_state *const state = chunk_state(chunk);
    const int64_t hz = (int64_t)MINIMUM(MAXIMUM(state->hz, 1), HZ_MAX);
    snapshot->kind = kind;
    snapshot->period = kind == PROFILE_CPU    ? SECOND_NS / hz
                       : kind == PROFILE_WALL ? SECOND_NS / HISTORY_WALL_HZ
                       : kind == PROFILE_HEAP ? (int64_t)MINIMUM(state->heap_rate_bytes, INT32_MAX)
                                              : 1;
    return chunk_to_snapshot(chunk, snapshot);
}
