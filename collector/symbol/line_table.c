#include "collector/symbol/line_table.h"

#include <dwarf.h>
#include <errno.h>
#include <stdio.h>

enum { FILES_MAX = 1 << 20, ROWS_MAX = 32 << 20, ROWS_PER_SEQUENCE = 64 };

/* Joined only when asked for, since most of a unit's files never appear in a profile. */
struct source_file {
    const char *base; /* the unit's directory */
    const char *directory;
    const char *name;
};

struct row {
    uint32_t offset; /* from the start of its sequence; a last row marks the end */
    uint32_t file;
    uint32_t line;
};

struct reader {
    struct line_table *table;
    struct unit *unit;
    struct debug_job *job;
    struct pool *pool;
    struct cursor cursor;
    unsigned offset_size;
    const char *base;
    struct buffer directories;
    /* From the header. */
    unsigned instruction_size, line_range, opcode_base;
    int line_base;
    const uint8_t *operand_counts;
    /* The state machine, and the sequence that it is writing. */
    uint64_t code_start, address, sequence_start;
    uint32_t file, line;
    size_t first_row;
    bool started, discarded;
};

static const char *keep(struct reader *reader, const char *text)
{
    const char *const kept = text ? pool_string(reader->pool, text) : "";
    debug_job_check(reader->job, kept ? 0 : -ENOMEM);
    return kept ? kept : "";
}

static void add_directory(struct reader *reader, const char *name)
{
    name = keep(reader, name);
    debug_job_check(reader->job, buffer_append(&reader->directories, &name, sizeof(name)));
}

static void add_file(struct reader *reader, const char *name, uint64_t directory)
{
    const char *const *const directories = reader->directories.data;
    const struct source_file file = {
        .base = directory == 0 ? "" : reader->base,
        .directory =
            directory < BUFFER_COUNT(&reader->directories, char *) ? directories[directory] : "",
        .name = keep(reader, name),
    };
    if (BUFFER_COUNT(&reader->table->files, struct source_file) >= FILES_MAX)
        reader->cursor.failed = true;
    debug_job_check(reader->job, buffer_append(&reader->table->files, &file, sizeof(file)));
}

static void read_old_names(struct reader *reader)
{
    struct cursor *const cursor = &reader->cursor;
    add_directory(reader, reader->base);
    for (const char *name; *(name = cursor_string(cursor));)
        add_directory(reader, name);
    add_file(reader, NULL, 0); /* numbers start from 1 */
    for (const char *name; *(name = cursor_string(cursor));) {
        add_file(reader, name, cursor_leb128(cursor, false));
        cursor_leb128(cursor, false); /* time */
        cursor_leb128(cursor, false); /* size */
    }
}

static uint64_t read_field(struct reader *reader, uint64_t form, const char **text)
{
    struct cursor *const cursor = &reader->cursor;
    switch (form) {
    case DW_FORM_string:
        *text = cursor_string(cursor);
        return 0;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        *text = unit_string_at(reader->unit, (unsigned)form,
                               cursor_unsigned(cursor, reader->offset_size));
        return 0;
    case DW_FORM_udata:
        return cursor_leb128(cursor, false);
    case DW_FORM_data1:
        return cursor_unsigned(cursor, 1);
    case DW_FORM_data2:
        return cursor_unsigned(cursor, 2);
    case DW_FORM_data4:
        return cursor_unsigned(cursor, 4);
    case DW_FORM_data8:
        return cursor_unsigned(cursor, 8);
    case DW_FORM_data16:
        return cursor_unsigned(cursor, 16);
    case DW_FORM_block:
        return cursor_unsigned(cursor, cursor_leb128(cursor, false));
    default:
        cursor->failed = true;
        return 0;
    }
}

/* DWARF 5 describes each entry's fields first. */
static void read_described_names(struct reader *reader, bool are_files)
{
    struct cursor *const cursor = &reader->cursor;
    const uint64_t field_count = cursor_unsigned(cursor, 1);
    const struct cursor description = *cursor;
    for (uint64_t i = 0; i < 2 * field_count; i++)
        cursor_leb128(cursor, false);
    const uint64_t count = cursor_leb128(cursor, false);
    cursor->failed |= count > MINIMUM(cursor->left, FILES_MAX);
    for (uint64_t i = 0; i < count && !cursor->failed && debug_job_continues(reader->job); i++) {
        struct cursor fields = description;
        const char *name = NULL;
        uint64_t directory = 0;
        for (uint64_t field = 0; field < field_count; field++) {
            const uint64_t meaning = cursor_leb128(&fields, false);
            const char *text = NULL;
            const uint64_t number = read_field(reader, cursor_leb128(&fields, false), &text);
            name = meaning == DW_LNCT_path ? text : name;
            directory = meaning == DW_LNCT_directory_index ? number : directory;
        }
        if (are_files)
            add_file(reader, name, directory);
        else
            add_directory(reader, name);
    }
}

/* Leaves the cursor at the program. */
static bool read_header(struct reader *reader)
{
    struct cursor *const cursor = &reader->cursor;
    const uint64_t version = cursor_unsigned(cursor, 2);
    cursor_skip(cursor, version >= 5 ? 2 : 0); /* address and selector sizes */
    const uint64_t header_size = cursor_unsigned(cursor, reader->offset_size);
    struct cursor program = *cursor;
    cursor_skip(&program, header_size);
    reader->instruction_size = (unsigned)cursor_unsigned(cursor, 1);
    cursor_skip(cursor, version >= 4 ? 2 : 1); /* operations in an instruction; default is_stmt */
    reader->line_base = (int)(cursor_unsigned(cursor, 1) ^ 0x80) - 0x80;
    reader->line_range = (unsigned)cursor_unsigned(cursor, 1);
    reader->opcode_base = (unsigned)cursor_unsigned(cursor, 1);
    reader->operand_counts = cursor_skip(cursor, reader->opcode_base - 1);
    if (cursor->failed || version < 2 || version > 5 || reader->line_range == 0)
        return false;
    if (version >= 5) {
        read_described_names(reader, false);
        read_described_names(reader, true);
    } else {
        read_old_names(reader);
    }
    *cursor = program;
    return true;
}

static size_t row_count(const struct line_table *table)
{
    return BUFFER_COUNT(&table->rows, struct row);
}

static void append_row(struct reader *reader)
{
    const struct row row = {(uint32_t)(reader->address - reader->sequence_start), reader->file,
                            reader->line};
    reader->cursor.failed |= row_count(reader->table) >= ROWS_MAX;
    debug_job_check(reader->job, buffer_append(&reader->table->rows, &row, sizeof(row)));
}

static void close_sequence(struct reader *reader)
{
    if (reader->started && !reader->discarded) {
        append_row(reader);
        debug_job_check(reader->job,
                        range_table_add(&reader->table->sequences, reader->sequence_start,
                                        reader->address - reader->sequence_start,
                                        (uint32_t)reader->first_row));
    }
    reader->started = false;
}

/* Keeps only rows that say something new, and cuts long sequences so that a scan stays short. */
static void emit_row(struct reader *reader)
{
    struct buffer *const rows = &reader->table->rows;
    const size_t count = row_count(reader->table);
    if (reader->started && reader->discarded)
        return;
    if (reader->started && count > reader->first_row) {
        const struct row *const last = (const struct row *)rows->data + count - 1;
        if (last->file == reader->file && last->line == reader->line)
            return;
        if (reader->sequence_start + last->offset == reader->address)
            rows->size -= sizeof(*last);
        else if (count - reader->first_row >= ROWS_PER_SEQUENCE)
            close_sequence(reader);
    }
    if (!reader->started) {
        reader->started = true;
        reader->sequence_start = reader->address;
        reader->first_row = row_count(reader->table);
        reader->discarded = !is_live_code(reader->address, reader->code_start);
    }
    if (!reader->discarded)
        append_row(reader);
}

static void run_extended(struct reader *reader)
{
    const uint64_t size = cursor_leb128(&reader->cursor, false);
    struct cursor operands = {.at = cursor_skip(&reader->cursor, size), .left = size};
    const uint64_t opcode = operands.at ? cursor_unsigned(&operands, 1) : 0;
    if (opcode == DW_LNE_set_address) {
        reader->address = cursor_unsigned(&operands, operands.left);
    } else if (opcode == DW_LNE_end_sequence) {
        close_sequence(reader);
        reader->address = 0;
        reader->file = reader->line = 1;
    }
}

static void run_opcode(struct reader *reader, unsigned opcode)
{
    struct cursor *const cursor = &reader->cursor;
    const uint64_t step = reader->instruction_size;
    if (opcode >= reader->opcode_base) {
        const unsigned special = opcode - reader->opcode_base;
        reader->address += special / reader->line_range * step;
        reader->line += (uint32_t)reader->line_base + special % reader->line_range;
        emit_row(reader);
    } else if (opcode == 0) {
        run_extended(reader);
    } else if (opcode == DW_LNS_copy) {
        emit_row(reader);
    } else if (opcode == DW_LNS_advance_pc) {
        reader->address += cursor_leb128(cursor, false) * step;
    } else if (opcode == DW_LNS_advance_line) {
        reader->line += (uint32_t)cursor_leb128(cursor, true);
    } else if (opcode == DW_LNS_set_file) {
        reader->file = (uint32_t)cursor_leb128(cursor, false);
    } else if (opcode == DW_LNS_const_add_pc) {
        reader->address += (UINT8_MAX - reader->opcode_base) / reader->line_range * step;
    } else if (opcode == DW_LNS_fixed_advance_pc) {
        reader->address += cursor_unsigned(cursor, 2);
    } else {
        for (unsigned i = 0; i < reader->operand_counts[opcode - 1]; i++)
            cursor_leb128(cursor, false);
    }
}

void line_table_read(struct line_table *table, struct unit *unit, uint64_t code_start,
                     struct pool *pool)
{
    struct record record;
    if (!debug_record(unit->file, DEBUG_LINE,
                      entry_number(&unit->root, DW_AT_stmt_list, UINT64_MAX), UINT64_MAX, &record))
        return;
    struct reader reader = {.table = table,
                            .unit = unit,
                            .job = unit->file->job,
                            .pool = pool,
                            .cursor = record.body,
                            .offset_size = record.offset_size,
                            .code_start = code_start,
                            .file = 1,
                            .line = 1};
    reader.base = keep(&reader, unit_string(unit, &unit->root, DW_AT_comp_dir));
    if (read_header(&reader))
        while (reader.cursor.left > 0 && !reader.cursor.failed && debug_job_continues(reader.job))
            run_opcode(&reader, (unsigned)cursor_unsigned(&reader.cursor, 1));
    buffer_free(&reader.directories);
    range_table_sort(&table->sequences);
}

bool line_table_file(const struct line_table *table, uint64_t number, char *path, size_t size)
{
    if (number >= BUFFER_COUNT(&table->files, struct source_file))
        return false;
    const struct source_file *const file = (const struct source_file *)table->files.data + number;
    const char *const directory = file->name[0] == '/' ? "" : file->directory;
    const char *const base = file->name[0] == '/' || directory[0] == '/' ? "" : file->base;
    snprintf(path, size, "%s%s%s%s%s", base, base[0] ? "/" : "", directory, directory[0] ? "/" : "",
             file->name);
    return file->name[0] != 0;
}

bool line_table_find(const struct line_table *table, uint64_t address, uint32_t *file,
                     uint32_t *line)
{
    const struct range *const sequence = range_table_find(&table->sequences, address, NULL);
    if (!sequence)
        return false;
    const struct row *row = (const struct row *)table->rows.data + sequence->value;
    while (row[1].offset <= address - sequence->start)
        row++;
    *file = row->file;
    *line = row->line;
    return true;
}

size_t line_table_bytes(const struct line_table *table)
{
    return whole_pages(table->files.size) + whole_pages(table->rows.size) +
           range_table_bytes(&table->sequences);
}

void line_table_free(struct line_table *table)
{
    buffer_free(&table->files);
    buffer_free(&table->rows);
    range_table_free(&table->sequences);
}
