#include "proto/chunk.h"

#include "proto/merge.h"

#include <errno.h>
#include <string.h>

/* A profile is written through a call-tree, which must have room for all the nodes. */
enum { ROWS_MAX = 900 * 1000, ENTRIES_MAX = 4 << 20, STATES_MAX = 1 << 16 };
#define TEXT_BYTES_MAX (32 * MIB)

#define COLUMNS(type) (sizeof(struct type) / sizeof(uint64_t))
#define REFERS(type, member, table)                                                                \
    [offsetof(struct type, member) / sizeof(uint64_t)] = ((table) + 1)

const struct chunk_schema chunk_schemas[CHUNK_TABLE_COUNT] = {
    [CHUNK_TEXTS] = {1, ROWS_MAX, {0}},
    [CHUNK_MAPPINGS] = {COLUMNS(chunk_mapping),
                        ROWS_MAX,
                        {REFERS(chunk_mapping, path, CHUNK_TEXTS),
                         REFERS(chunk_mapping, build_id, CHUNK_TEXTS)}},
    [CHUNK_LINES] = {COLUMNS(chunk_line),
                     ROWS_MAX,
                     {REFERS(chunk_line, name, CHUNK_TEXTS),
                      REFERS(chunk_line, system_name, CHUNK_TEXTS),
                      REFERS(chunk_line, file, CHUNK_TEXTS),
                      REFERS(chunk_line, inlined_in, CHUNK_LINES)}},
    [CHUNK_LOCATIONS] = {COLUMNS(chunk_location),
                         ROWS_MAX,
                         {REFERS(chunk_location, mapping, CHUNK_MAPPINGS),
                          REFERS(chunk_location, line, CHUNK_LINES)}},
    [CHUNK_NODES] = {COLUMNS(chunk_node),
                     ROWS_MAX,
                     {REFERS(chunk_node, location, CHUNK_LOCATIONS),
                      REFERS(chunk_node, caller, CHUNK_NODES)}},
    [CHUNK_SITES] = {COLUMNS(chunk_site),
                     ROWS_MAX,
                     {REFERS(chunk_site, node, CHUNK_NODES),
                      REFERS(chunk_site, thread, CHUNK_TEXTS),
                      REFERS(chunk_site, labels, CHUNK_TEXTS)}},
    [CHUNK_ENTRIES] = {COLUMNS(chunk_entry), ENTRIES_MAX, {REFERS(chunk_entry, site, CHUNK_SITES)}},
    [CHUNK_STATES] = {COLUMNS(chunk_state),
                      STATES_MAX,
                      {REFERS(chunk_state, program, CHUNK_MAPPINGS),
                       REFERS(chunk_state, command, CHUNK_TEXTS),
                       REFERS(chunk_state, arguments, CHUNK_TEXTS)}},
};

_Static_assert(COLUMNS(chunk_state) <= CHUNK_COLUMNS_MAX, "the widest row fits");

static size_t row_bytes(enum chunk_table table)
{
    return chunk_schemas[table].columns * sizeof(uint64_t);
}

const void *chunk_row(const struct chunk *chunk, enum chunk_table table, uint64_t number)
{
    static const uint64_t none[CHUNK_COLUMNS_MAX];
    return number == 0 ? (const void *)none
                       : (const char *)chunk->rows[table].data + (number - 1) * row_bytes(table);
}

const char *chunk_text(const struct chunk *chunk, uint64_t number)
{
    return number == 0 ? ""
                       : (const char *)chunk->text.data +
                             *(const uint64_t *)chunk_row(chunk, CHUNK_TEXTS, number);
}

const struct chunk_state *chunk_state(const struct chunk *chunk)
{
    return chunk_row(chunk, CHUNK_STATES, chunk_count(chunk, CHUNK_STATES));
}

void chunk_append(struct chunk *chunk, enum chunk_table table, const void *row)
{
    if (chunk->error == 0)
        chunk->error = chunk_count(chunk, table) == chunk_schemas[table].rows_max
                           ? -EFBIG
                           : buffer_append(&chunk->rows[table], row, row_bytes(table));
}

/* Finds the row whose key this is, or else adds `row`. */
static uint64_t find_or_add(struct chunk *chunk, enum chunk_table table, const void *key,
                            size_t size, const void *row)
{
    const int32_t index =
        chunk->error ? chunk->error : table_intern(&chunk->indexes[table], key, size);
    if (index < 0)
        chunk->error = index;
    else if ((size_t)index == chunk_count(chunk, table))
        chunk_append(chunk, table, row);
    return chunk->error ? 0 : (uint64_t)index + 1;
}

uint64_t chunk_intern(struct chunk *chunk, enum chunk_table table, const void *row)
{
    return find_or_add(chunk, table, row, row_bytes(table), row);
}

uint64_t chunk_intern_text(struct chunk *chunk, const char *text)
{
    const size_t size = strlen(text) + 1, count = chunk_count(chunk, CHUNK_TEXTS);
    const uint64_t offset = chunk->text.size;
    const uint64_t number = size > 1 ? find_or_add(chunk, CHUNK_TEXTS, text, size, &offset) : 0;
    if (number <= count)
        return number;
    chunk->error =
        offset + size > TEXT_BYTES_MAX ? -EFBIG : buffer_append(&chunk->text, text, size);
    if (chunk->error == 0)
        return number;
    chunk->rows[CHUNK_TEXTS].size -= sizeof offset;
    return 0;
}

void chunk_sum(struct chunk *chunk, const struct chunk_entry *entry)
{
    const struct chunk_entry blank = {entry->site, entry->first_second, entry->seconds, {0}};
    const uint64_t number =
        find_or_add(chunk, CHUNK_ENTRIES, &blank, offsetof(struct chunk_entry, values), &blank);
    if (number == 0)
        return;
    struct chunk_entry *const sum =
        (struct chunk_entry *)chunk->rows[CHUNK_ENTRIES].data + number - 1;
    for (size_t i = 0; i < COUNT_OF(sum->values); i++)
        sum->values[i] = value_sum(sum->values[i], entry->values[i]);
}

void chunk_sum_comment(struct chunk *chunk, uint64_t kind, const char *text, int64_t first_second,
                       int64_t seconds)
{
    const struct chunk_site site = {
        .series = SERIES_COMMENT, .labels = chunk_intern_text(chunk, text), .key = kind};
    chunk_sum(chunk, &(struct chunk_entry){
                         chunk_intern(chunk, CHUNK_SITES, &site), first_second, seconds, {0}});
}

bool chunk_has_spans(const struct chunk *chunk)
{
    const struct chunk_site *const sites = chunk->rows[CHUNK_SITES].data;
    for (size_t i = 0; i < chunk_count(chunk, CHUNK_SITES); i++)
        if (span_is_set(&sites[i].span))
            return true;
    return false;
}

size_t chunk_memory_bytes(const struct chunk *chunk)
{
    size_t bytes = chunk->text.size;
    for (enum chunk_table table = 0; table < CHUNK_TABLE_COUNT; table++)
        bytes += chunk->rows[table].size;
    return 2 * bytes;
}

void chunk_free(struct chunk *chunk)
{
    for (enum chunk_table table = 0; table < CHUNK_TABLE_COUNT; table++) {
        buffer_free(&chunk->rows[table]);
        table_free(&chunk->indexes[table]);
    }
    buffer_free(&chunk->text);
    chunk->error = 0;
}

/* What falls in its first `seconds`. A remainder goes to the last ones, so a single wait counts in
 * the second in which it ended. */
static int64_t share_of(int64_t value, int64_t seconds, int64_t all_seconds)
{
    const int64_t rest = value % all_seconds;
    const int64_t reached = MAXIMUM(llabs(rest) - (all_seconds - seconds), 0);
    return value / all_seconds * seconds + (rest < 0 ? -reached : reached);
}

bool chunk_entry_cut(const struct chunk_entry *entry, int64_t from_second, int64_t to_second,
                     struct chunk_entry *part)
{
    const int64_t first = MAXIMUM(entry->first_second, from_second);
    const int64_t end = MINIMUM(entry->first_second + entry->seconds, to_second);
    if (first >= end)
        return false;
    struct chunk_entry cut = {
        entry->site, first, end - first, {entry->values[0], entry->values[1]}};
    for (size_t i = 0; cut.seconds < entry->seconds && i < COUNT_OF(cut.values); i++)
        cut.values[i] = share_of(entry->values[i], end - entry->first_second, entry->seconds) -
                        share_of(entry->values[i], first - entry->first_second, entry->seconds);
    *part = cut;
    return true;
}

/* The recursion is as deep as a stack, or as a chain of inlined lines. Both are bounded. */
static void copy_row(struct chunk_copier *copier, enum chunk_table table, uint64_t number,
                     void *copy)
{
    const struct chunk_schema *const schema = &chunk_schemas[table];
    uint64_t *const row = memcpy(copy, chunk_row(copier->from, table, number), row_bytes(table));
    for (size_t i = 0; i < schema->columns; i++)
        if (schema->refers_to[i])
            row[i] = chunk_copy(copier, schema->refers_to[i] - 1, row[i]);
}

uint64_t chunk_copy(struct chunk_copier *copier, enum chunk_table table, uint64_t number)
{
    struct buffer *const numbers = &copier->numbers[table];
    if (number == 0 || copier->to->error)
        return 0;
    if (!numbers->data &&
        !buffer_extend(numbers, chunk_count(copier->from, table) * sizeof(uint32_t))) {
        copier->to->error = -ENOMEM;
        return 0;
    }
    uint32_t *const known = (uint32_t *)numbers->data + number - 1;
    if (*known == 0 && table == CHUNK_TEXTS) {
        *known = (uint32_t)chunk_intern_text(copier->to, chunk_text(copier->from, number));
    } else if (*known == 0) {
        uint64_t row[CHUNK_COLUMNS_MAX];
        copy_row(copier, table, number, row);
        if (table == CHUNK_SITES && copier->drops_spans)
            memset((char *)row + offsetof(struct chunk_site, span), 0, sizeof(struct trace_span));
        *known = (uint32_t)chunk_intern(copier->to, table, row);
    }
    return *known;
}

struct chunk_state chunk_copy_state(struct chunk_copier *copier)
{
    struct chunk_state state = *chunk_state(copier->from);
    state.program = chunk_copy(copier, CHUNK_MAPPINGS, state.program);
    state.command = chunk_copy(copier, CHUNK_TEXTS, state.command);
    state.arguments = chunk_copy(copier, CHUNK_TEXTS, state.arguments);
    return state;
}

void chunk_copier_free(struct chunk_copier *copier)
{
    for (enum chunk_table table = 0; table < CHUNK_TABLE_COUNT; table++)
        buffer_free(&copier->numbers[table]);
}
