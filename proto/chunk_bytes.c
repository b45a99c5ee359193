#include "proto/chunk_bytes.h"

#include "proto/chunk.pb-c.h"

#include <errno.h>
#include <string.h>

/* A number may take one byte, and is unpacked into eight. */
#define UNPACKED_BYTES_MAX (256 * MIB)
#define MILLISECOND_LIMIT (CHUNK_SECOND_LIMIT * 1000)

struct chunk_mark chunk_mark(const struct chunk *chunk)
{
    struct chunk_mark mark;
    for (enum chunk_table table = 0; table < CHUNK_TABLE_COUNT; table++)
        mark.rows[table] = chunk_count(chunk, table);
    return mark;
}

static int pack(const Pprofd__Chunk *message, struct buffer *bytes)
{
    uint8_t *const room = buffer_extend(bytes, pprofd__chunk__get_packed_size(message));
    if (room)
        pprofd__chunk__pack(message, room);
    return room ? 0 : -ENOMEM;
}

static int encode_texts(const struct chunk *chunk, size_t first, struct buffer *bytes)
{
    const char *const start = chunk_text(chunk, first + 1);
    const char *const end = (const char *)chunk->text.data + chunk->text.size;
    Pprofd__Chunk message = PPROFD__CHUNK__INIT;
    message.n_texts = 1;
    message.texts = &(ProtobufCBinaryData){(size_t)(end - start), (uint8_t *)start};
    return pack(&message, bytes);
}

static int encode_rows(const struct chunk *chunk, enum chunk_table table, size_t first,
                       struct buffer *bytes)
{
    const size_t columns = chunk_schemas[table].columns, count = chunk_count(chunk, table) - first;
    const uint64_t *const cells = chunk_row(chunk, table, first + 1);
    CLEANUP(free_pointer) int64_t *differences = calloc(count * columns, sizeof *differences);
    if (!differences)
        return -ENOMEM;
    for (size_t row = 0, cell = 0; row < count; row++)
        for (size_t column = 0; column < columns; column++, cell++)
            differences[column * count + row] =
                (int64_t)(cells[cell] - (row > 0 ? cells[cell - columns] : 0));
    Pprofd__Rows rows = PPROFD__ROWS__INIT;
    rows.table = table;
    rows.columns = (uint32_t)columns;
    rows.n_differences = count * columns;
    rows.differences = differences;
    Pprofd__Chunk message = PPROFD__CHUNK__INIT;
    message.n_rows = 1;
    message.rows = (Pprofd__Rows *[]){&rows};
    return pack(&message, bytes);
}

int chunk_encode(const struct chunk *chunk, const struct chunk_mark *since, struct buffer *bytes)
{
    const size_t size_before = bytes->size;
    int error = chunk->error;
    for (enum chunk_table table = 0; table < CHUNK_TABLE_COUNT && error == 0; table++)
        if (chunk_count(chunk, table) > since->rows[table])
            error = table == CHUNK_TEXTS ? encode_texts(chunk, since->rows[table], bytes)
                                         : encode_rows(chunk, table, since->rows[table], bytes);
    return error == 0 && bytes->size - size_before > CHUNK_BYTES_MAX ? -EFBIG : error;
}

static int decode_texts(const ProtobufCBinaryData *texts, struct chunk *chunk)
{
    if (texts->len > 0 && texts->data[texts->len - 1] != '\0')
        return -EBADMSG;
    uint64_t offset = chunk->text.size;
    if (buffer_append(&chunk->text, texts->data, texts->len) < 0)
        return -ENOMEM;
    for (; offset < chunk->text.size && chunk->error == 0;
         offset += strlen((const char *)chunk->text.data + offset) + 1)
        chunk_append(chunk, CHUNK_TEXTS, &offset);
    return chunk->error;
}

static int decode_rows(const Pprofd__Rows *rows, struct chunk *chunk)
{
    if (rows->table >= CHUNK_TABLE_COUNT)
        return 0;
    if (rows->table == CHUNK_TEXTS || rows->columns == 0 || rows->n_differences % rows->columns)
        return -EBADMSG;
    const struct chunk_schema *const schema = &chunk_schemas[rows->table];
    const size_t count = rows->n_differences / rows->columns;
    if (count > schema->rows_max - chunk_count(chunk, rows->table))
        return -EFBIG;
    uint64_t *const cells =
        buffer_extend(&chunk->rows[rows->table], count * schema->columns * sizeof *cells);
    if (!cells)
        return -ENOMEM;
    for (size_t column = 0; column < MINIMUM(schema->columns, (size_t)rows->columns); column++) {
        uint64_t value = 0;
        for (size_t row = 0; row < count; row++)
            cells[row * schema->columns + column] = value +=
                (uint64_t)rows->differences[column * count + row];
    }
    return 0;
}

static bool references_are_sound(const struct chunk *chunk, enum chunk_table table)
{
    const struct chunk_schema *const schema = &chunk_schemas[table];
    const uint64_t *const cells = chunk->rows[table].data;
    const size_t count = chunk_count(chunk, table);
    for (size_t column = 0; column < schema->columns; column++) {
        if (!schema->refers_to[column])
            continue;
        const enum chunk_table other = schema->refers_to[column] - 1;
        const size_t other_count = chunk_count(chunk, other);
        for (size_t row = 0; row < count; row++)
            if (cells[row * schema->columns + column] > (other == table ? row : other_count))
                return false;
    }
    return true;
}

/* For a table in which each row leads to an earlier one, by the member at `offset`. */
static int check_depth(const struct chunk *chunk, enum chunk_table table, size_t offset,
                       uint16_t depth_max)
{
    const size_t count = chunk_count(chunk, table);
    CLEANUP(free_pointer) uint16_t *depths = calloc(count + 1, sizeof *depths);
    for (size_t row = 1; depths && row <= count; row++) {
        const uint64_t next =
            ((const uint64_t *)chunk_row(chunk, table, row))[offset / sizeof next];
        if (depths[next] == depth_max)
            return -EBADMSG;
        depths[row] = depths[next] + 1;
    }
    return depths ? 0 : -ENOMEM;
}

static bool times_are_sound(const struct chunk *chunk)
{
    FOR_EACH_CHUNK_ENTRY (entry, chunk)
        if (entry->site == 0 || entry->first_second < 0 || entry->seconds < 1 ||
            entry->seconds > CHUNK_SECOND_LIMIT - entry->first_second)
            return false;
    const struct chunk_state *const state = chunk_state(chunk);
    return state->since_ms >= 0 && state->since_ms <= state->until_ms &&
           state->until_ms < MILLISECOND_LIMIT && state->clock_offset_ms > -MILLISECOND_LIMIT &&
           state->clock_offset_ms < MILLISECOND_LIMIT;
}

static int check(const struct chunk *chunk)
{
    for (enum chunk_table table = 0; table < CHUNK_TABLE_COUNT; table++)
        if (!references_are_sound(chunk, table))
            return -EBADMSG;
    int error = times_are_sound(chunk) ? 0 : -EBADMSG;
    if (error == 0)
        error =
            check_depth(chunk, CHUNK_NODES, offsetof(struct chunk_node, caller), CHUNK_STACK_MAX);
    if (error == 0)
        error = check_depth(chunk, CHUNK_LINES, offsetof(struct chunk_line, inlined_in),
                            CHUNK_INLINED_MAX);
    return error;
}

static void *allocate_within(void *left, size_t size)
{
    size_t *const left_bytes = left;
    *left_bytes -= MINIMUM(*left_bytes, size);
    return *left_bytes > 0 ? malloc(size) : NULL;
}

static void release(void *unused, void *block)
{
    (void)unused;
    free(block);
}

int chunk_decode(const void *bytes, size_t size, struct chunk *chunk)
{
    size_t left_bytes = UNPACKED_BYTES_MAX;
    ProtobufCAllocator allocator = {allocate_within, release, &left_bytes};
    if (size > CHUNK_BYTES_MAX)
        return -EFBIG;
    Pprofd__Chunk *const message = pprofd__chunk__unpack(&allocator, size, bytes);
    if (!message)
        return left_bytes == 0 ? -EFBIG : -EBADMSG;
    int error = 0;
    for (size_t i = 0; i < message->n_texts && error == 0; i++)
        error = decode_texts(&message->texts[i], chunk);
    for (size_t i = 0; i < message->n_rows && error == 0; i++)
        error = decode_rows(message->rows[i], chunk);
    pprofd__chunk__free_unpacked(message, &allocator);
    return error < 0 ? error : check(chunk);
}
