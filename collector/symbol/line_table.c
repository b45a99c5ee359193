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
    struct scanner scanner;
    struct dwarf_format format;
    const char *base;
    struct array directories;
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

/* Empty if it cannot be had. */
static const char *keep(struct reader *reader, const struct dwarf_value *name)
{
    const char *const kept = unit_string(reader->unit, name, reader->pool);
    return kept ? kept : "";
}

static const char *keep_text(struct reader *reader, const char *text)
{
    return keep(reader, &(struct dwarf_value){DW_FORM_string, .text = text});
}

static void add_name(struct reader *reader, struct array *list, const void *item, size_t size)
{
    const int result = list->size / size < FILES_MAX ? array_append(list, item, size) : -E2BIG;
    if (!debug_job_check(reader->job, result) || !debug_job_continues(reader->job))
        reader->scanner.failed = true;
}

static void add_directory(struct reader *reader, const char *name)
{
    add_name(reader, &reader->directories, &name, sizeof(name));
}

static void add_file(struct reader *reader, const char *name, uint64_t directory)
{
    const char *const *const directories = reader->directories.data;
    const struct source_file file = {
        .base = directory == 0 ? "" : reader->base,
        .directory =
            directory < BUFFER_COUNT(&reader->directories, char *) ? directories[directory] : "",
        .name = name,
    };
    add_name(reader, &reader->table->files, &file, sizeof(file));
}

static void read_old_names(struct reader *reader)
{
    struct scanner *const scanner = &reader->scanner;
    add_directory(reader, reader->base);
    for (const char *name; *(name = scanner_string(scanner));)
        add_directory(reader, keep_text(reader, name));
    add_file(reader, "", 0); /* numbers start from 1 */
    for (const char *name; *(name = scanner_string(scanner));) {
        add_file(reader, keep_text(reader, name), scanner_leb128(scanner, false));
        scanner_leb128(scanner, false); /* time */
        scanner_leb128(scanner, false); /* size */
    }
}

/* DWARF 5 describes each entry's fields first. */
static void read_described_names(struct reader *reader, bool are_files)
{
    struct scanner *const scanner = &reader->scanner;
    const uint64_t field_count = scanner_unsigned(scanner, 1);
    const struct scanner description = *scanner;
    for (uint64_t i = 0; i < 2 * field_count; i++)
        scanner_leb128(scanner, false);
    const uint64_t count = scanner_leb128(scanner, false);
    scanner->failed |= count > scanner->left;
    for (uint64_t i = 0; i < count && !scanner->failed; i++) {
        struct scanner fields = description;
        const char *name = "";
        uint64_t directory = 0;
        for (uint64_t field = 0; field < field_count && !scanner->failed; field++) {
            const uint64_t meaning = scanner_leb128(&fields, false),
                           form = scanner_leb128(&fields, false);
            struct dwarf_value value;
            if (dwarf_form_read(scanner, form, reader->format, &value) < 0)
                scanner->failed = true;
            else if (meaning == DW_LNCT_path)
                name = keep(reader, &value);
            else if (meaning == DW_LNCT_directory_index && dwarf_form_is_number(value.form))
                directory = value.number;
        }
        if (are_files)
            add_file(reader, name, directory);
        else
            add_directory(reader, name);
    }
}

/* Leaves the scanner at the program. */
static int read_header(struct reader *reader)
{
    struct scanner *const scanner = &reader->scanner;
    const uint64_t version = scanner_unsigned(scanner, 2);
    scanner_skip(scanner, version >= 5 ? 2 : 0); /* address and selector sizes */
    const uint64_t header_size = scanner_unsigned(scanner, reader->format.offset_size);
    struct scanner program = *scanner;
    scanner_skip(&program, header_size);
    reader->instruction_size = (unsigned)scanner_unsigned(scanner, 1);
    scanner_skip(scanner, version >= 4 ? 2 : 1); /* operations in an instruction; default is_stmt */
    reader->line_base = (int)(scanner_unsigned(scanner, 1) ^ 0x80) - 0x80;
    reader->line_range = (unsigned)scanner_unsigned(scanner, 1);
    reader->opcode_base = (unsigned)scanner_unsigned(scanner, 1);
    reader->operand_counts = scanner_skip(scanner, reader->opcode_base - 1);
    if (version < 2 || version > 5)
        return -ENOTSUP;
    if (scanner->failed || reader->line_range == 0)
        return -EBADMSG;
    if (version >= 5) {
        read_described_names(reader, false);
        read_described_names(reader, true);
    } else {
        read_old_names(reader);
    }
    debug_job_expect(reader->job, !scanner->failed);
    *scanner = program;
    return 0;
}

static size_t row_count(const struct line_table *table)
{
    return BUFFER_COUNT(&table->rows, struct row);
}

static void append_row(struct reader *reader)
{
    const struct row row = {(uint32_t)(reader->address - reader->sequence_start), reader->file,
                            reader->line};
    reader->scanner.failed |= row_count(reader->table) >= ROWS_MAX;
    debug_job_check(reader->job, array_append(&reader->table->rows, &row, sizeof(row)));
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
    struct array *const rows = &reader->table->rows;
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
    const uint64_t size = scanner_leb128(&reader->scanner, false);
    struct scanner operands = {.at = scanner_skip(&reader->scanner, size), .left = size};
    const uint64_t opcode = operands.at ? scanner_unsigned(&operands, 1) : 0;
    if (opcode == DW_LNE_set_address) {
        reader->address = scanner_unsigned(&operands, operands.left);
    } else if (opcode == DW_LNE_end_sequence) {
        close_sequence(reader);
        reader->address = 0;
        reader->file = reader->line = 1;
    }
}

static void run_opcode(struct reader *reader, unsigned opcode)
{
    struct scanner *const scanner = &reader->scanner;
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
        reader->address += scanner_leb128(scanner, false) * step;
    } else if (opcode == DW_LNS_advance_line) {
        reader->line += (uint32_t)scanner_leb128(scanner, true);
    } else if (opcode == DW_LNS_set_file) {
        reader->file = (uint32_t)scanner_leb128(scanner, false);
    } else if (opcode == DW_LNS_const_add_pc) {
        reader->address += (UINT8_MAX - reader->opcode_base) / reader->line_range * step;
    } else if (opcode == DW_LNS_fixed_advance_pc) {
        reader->address += scanner_unsigned(scanner, 2);
    } else {
        for (unsigned i = 0; i < reader->operand_counts[opcode - 1]; i++)
            scanner_leb128(scanner, false);
    }
}

void line_table_read(struct line_table *table, struct unit *unit, uint64_t code_start,
                     struct pool *pool)
{
    struct dwarf_file *const file = unit->file;
    table->files.budget = table->rows.budget = table->sequences.ranges.budget = file->budget;
    CLEANUP(array_free) struct array bytes = {.budget = file->budget};
    struct contribution contribution;
    if (!entry_has(&unit->root, ATTRIBUTE_STMT_LIST) ||
        !dwarf_file_record(file, DEBUG_LINE,
                           entry_number(&unit->root, ATTRIBUTE_STMT_LIST, UINT64_MAX),
                           &contribution) ||
        !debug_job_check(file->job, section_load(&file->sections[DEBUG_LINE], contribution.body,
                                                 file->job->deadline_ns, &bytes)))
        return;
    const char *const base = entry_string(unit, &unit->root, ATTRIBUTE_COMP_DIR, pool);
    struct reader reader = {
        .table = table,
        .unit = unit,
        .job = file->job,
        .pool = pool,
        .scanner = {.at = bytes.data, .left = bytes.size},
        .format = {unit->format.version, contribution.offset_size, unit->format.address_size},
        .base = base ? base : "",
        .directories.budget = file->budget,
        .code_start = code_start,
        .file = 1,
        .line = 1};
    if (debug_job_check(reader.job, read_header(&reader)))
        while (reader.scanner.left > 0 && !reader.scanner.failed && debug_job_continues(reader.job))
            run_opcode(&reader, (unsigned)scanner_unsigned(&reader.scanner, 1));
    if (!reader.job->fault)
        debug_job_expect(reader.job, !reader.scanner.failed && !reader.started);
    array_free(&reader.directories);
    array_trim(&table->files);
    array_trim(&table->rows);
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

void line_table_free(struct line_table *table)
{
    array_free(&table->files);
    array_free(&table->rows);
    range_table_free(&table->sequences);
}
