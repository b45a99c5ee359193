#include "collector/symbol/dwarf_values.h"

#include "collector/symbol/demangle.h"

#include <dwarf.h>

enum { RANGE_BYTES_MAX = 32 };

uint64_t entry_number(const struct entry *entry, enum attribute attribute, uint64_t otherwise)
{
    return entry_has(entry, attribute) && dwarf_form_is_number(entry->values[attribute].form)
               ? entry->values[attribute].number
               : otherwise;
}

/* Where the unit's indexed table in a section starts, after any header. */
static uint64_t table_base(const struct unit *unit, enum debug_section which)
{
    const struct skeleton *const skeleton = &unit->file->skeleton;
    if (!skeleton->file)
        return entry_number(&unit->root,
                            which == DEBUG_ADDR       ? ATTRIBUTE_ADDR_BASE
                            : which == DEBUG_RNGLISTS ? ATTRIBUTE_RNGLISTS_BASE
                                                      : ATTRIBUTE_STR_OFFSETS_BASE,
                            0);
    if (which == DEBUG_ADDR || unit->format.version < 5)
        return skeleton->starts[which];
    const uint64_t length_size = unit->format.offset_size == 8 ? 12 : 4;
    return skeleton->starts[which] + length_size + (which == DEBUG_RNGLISTS ? 8 : 4);
}

static struct dwarf_file *file_with(const struct unit *unit, enum debug_section which)
{
    struct dwarf_file *const module = unit->file->skeleton.file;
    return module && (which == DEBUG_ADDR || which == DEBUG_RANGES) ? module : unit->file;
}

static bool read_indexed(struct unit *unit, enum debug_section which, uint64_t index,
                         uint64_t *item)
{
    const size_t size = which == DEBUG_ADDR ? unit->format.address_size : unit->format.offset_size;
    const uint64_t offset = table_base(unit, which) + index * size;
    struct scanner scanner;
    if (!dwarf_file_peek(file_with(unit, which), which, offset, size, &scanner))
        return false;
    *item = scanner_unsigned(&scanner, size);
    return debug_job_expect(unit->file->job, !scanner.failed);
}

static struct dwarf_file *supplement_of(const struct dwarf_file *file)
{
    if (!file->supplement)
        shortfall_add(&file->job->fault, SHORTFALL_NO_SUPPLEMENT);
    return file->supplement;
}

static bool copy_string(struct dwarf_file *file, enum debug_section which, uint64_t offset,
                        char text[SYMBOL_NAME_MAX])
{
    return file && debug_job_check(file->job,
                                   section_string(&file->sections[which], offset,
                                                  file->job->deadline_ns, text, SYMBOL_NAME_MAX));
}

static bool read_string(struct unit *unit, const struct dwarf_value *value,
                        char text[SYMBOL_NAME_MAX])
{
    uint64_t offset;
    switch (value->form) {
    case DW_FORM_string:
        *(char *)mempcpy(text, value->text, strnlen(value->text, SYMBOL_NAME_MAX - 1)) = '\0';
        return true;
    case DW_FORM_strp:
        return copy_string(unit->file, DEBUG_STR, value->number, text);
    case DW_FORM_line_strp:
        return copy_string(unit->file, DEBUG_LINE_STR, value->number, text);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return copy_string(supplement_of(unit->file), DEBUG_STR, value->number, text);
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        return read_indexed(unit, DEBUG_STR_OFFSETS, value->number, &offset) &&
               copy_string(unit->file, DEBUG_STR, offset, text);
    default:
        return debug_job_expect(unit->file->job, false);
    }
}

const char *unit_string(struct unit *unit, const struct dwarf_value *value, struct pool *pool)
{
    char text[SYMBOL_NAME_MAX];
    if (!read_string(unit, value, text))
        return NULL;
    const char *const kept = pool_string(pool, text);
    debug_job_check(unit->file->job, kept ? 0 : -ENOMEM);
    return kept;
}

const char *entry_string(struct unit *unit, const struct entry *entry, enum attribute attribute,
                         struct pool *pool)
{
    return entry_has(entry, attribute) ? unit_string(unit, &entry->values[attribute], pool) : NULL;
}

static bool is_within_unit(uint32_t form)
{
    return form >= DW_FORM_ref1 && form <= DW_FORM_ref_udata;
}

bool entry_reference(const struct unit *unit, const struct entry *entry, enum attribute attribute,
                     struct entry_place *place)
{
    const struct dwarf_value *const value = &entry->values[attribute];
    if (!entry_has(entry, attribute))
        return false;
    switch (value->form) {
    case DW_FORM_ref_addr:
        *place = (struct entry_place){unit->file, value->number};
        return true;
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
        *place = (struct entry_place){supplement_of(unit->file), value->number};
        return place->file != NULL;
    case DW_FORM_ref_sig8: /* only types are reached this way */
        return false;
    default:
        *place = (struct entry_place){unit->file, unit->offset + value->number};
        return debug_job_expect(unit->file->job, is_within_unit(value->form) &&
                                                     value->number < unit->end - unit->offset);
    }
}

uint64_t entry_sibling(const struct unit *unit, const struct entry *entry)
{
    const struct dwarf_value *const value = &entry->values[ATTRIBUTE_SIBLING];
    if (!entry_has(entry, ATTRIBUTE_SIBLING) || !is_within_unit(value->form))
        return 0;
    const uint64_t sibling = unit->offset + value->number;
    return sibling >= entry->end && sibling < unit->end ? sibling : 0;
}

static bool indexed_address(struct unit *unit, uint64_t index, uint64_t *address)
{
    return read_indexed(unit, DEBUG_ADDR, index, address);
}

static bool entry_address(struct unit *unit, const struct entry *entry, enum attribute attribute,
                          uint64_t *address)
{
    const struct dwarf_value *const value = &entry->values[attribute];
    if (!entry_has(entry, attribute))
        return false;
    if (value->form == DW_FORM_addr) {
        *address = value->number;
        return true;
    }
    const bool indexed = value->form == DW_FORM_addrx || value->form == DW_FORM_GNU_addr_index ||
                         (value->form >= DW_FORM_addrx1 && value->form <= DW_FORM_addrx4);
    return debug_job_expect(unit->file->job, indexed) &&
           indexed_address(unit, value->number, address);
}

/* What the offsets in a list of ranges are from, until the list says otherwise. */
static uint64_t base_address(struct unit *unit)
{
    uint64_t address = unit->file->skeleton.base_address;
    entry_address(unit, &unit->root, ATTRIBUTE_LOW_PC, &address);
    return address;
}

struct skeleton unit_as_skeleton(struct unit *unit)
{
    return (struct skeleton){
        .file = unit->file,
        .starts = {[DEBUG_ADDR] = table_base(unit, DEBUG_ADDR),
                   [DEBUG_RANGES] = entry_number(&unit->root, ATTRIBUTE_RANGES_BASE, 0)},
        .base_address = base_address(unit)};
}

struct range_reader {
    struct unit *unit;
    struct debug_job *job;
    uint64_t code_start;
    struct range_table *table;
    uint32_t value;
    uint64_t base;
    bool base_discarded;
};

static bool add_range(const struct range_reader *reader, uint64_t start, uint64_t size)
{
    return !is_live_code(start, reader->code_start) ||
           debug_job_check(reader->job, range_table_add(reader->table, start, size, reader->value));
}

/* One item of a list in .debug_ranges. False at the end of the list. */
static bool read_old_range(struct range_reader *reader, struct scanner *scanner)
{
    const size_t size = reader->unit->format.address_size;
    const uint64_t start = scanner_unsigned(scanner, size), end = scanner_unsigned(scanner, size);
    if (start == (size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX)) {
        reader->base = end;
        return true;
    }
    return (start != 0 || end != 0) && add_range(reader, reader->base + start, end - start);
}

static bool read_list_address(struct range_reader *reader, struct scanner *scanner, bool indexed,
                              uint64_t *address)
{
    if (indexed)
        return indexed_address(reader->unit, scanner_leb128(scanner, false), address);
    *address = scanner_unsigned(scanner, reader->unit->format.address_size);
    return true;
}

/* The same for DWARF 5's .debug_rnglists. */
static bool read_range(struct range_reader *reader, struct scanner *scanner)
{
    const uint64_t kind = scanner_unsigned(scanner, 1);
    const bool indexed = kind <= DW_RLE_startx_length;
    uint64_t start, end;
    switch (kind) {
    case DW_RLE_end_of_list:
        return false;
    case DW_RLE_base_addressx:
    case DW_RLE_base_address:
        if (!read_list_address(reader, scanner, indexed, &reader->base))
            return false;
        reader->base_discarded = !is_live_code(reader->base, reader->code_start);
        return true;
    case DW_RLE_startx_endx:
    case DW_RLE_start_end:
        return read_list_address(reader, scanner, indexed, &start) &&
               read_list_address(reader, scanner, indexed, &end) &&
               add_range(reader, start, end - start);
    case DW_RLE_startx_length:
    case DW_RLE_start_length:
        return read_list_address(reader, scanner, indexed, &start) &&
               add_range(reader, start, scanner_leb128(scanner, false));
    case DW_RLE_offset_pair:
        start = scanner_leb128(scanner, false);
        end = scanner_leb128(scanner, false);
        return reader->base_discarded || add_range(reader, reader->base + start, end - start);
    default:
        return debug_job_expect(reader->job, false);
    }
}

static void read_range_list(struct range_reader *reader, const struct dwarf_value *list)
{
    struct unit *const unit = reader->unit;
    const bool old = unit->format.version < 5;
    const enum debug_section which = old ? DEBUG_RANGES : DEBUG_RNGLISTS;
    uint64_t offset = unit->file->skeleton.starts[which] + list->number;
    if (list->form == DW_FORM_rnglistx) {
        if (!read_indexed(unit, DEBUG_RNGLISTS, list->number, &offset))
            return;
        offset += table_base(unit, DEBUG_RNGLISTS);
    } else if (!debug_job_expect(reader->job, dwarf_form_is_number(list->form))) {
        return;
    }
    reader->base = base_address(unit);
    struct scanner scanner;
    while (debug_job_continues(reader->job) &&
           dwarf_file_peek(file_with(unit, which), which, offset, RANGE_BYTES_MAX, &scanner)) {
        const size_t left = scanner.left;
        const bool more = old ? read_old_range(reader, &scanner) : read_range(reader, &scanner);
        if (!debug_job_expect(reader->job, !scanner.failed) || !more)
            return;
        offset += left - scanner.left;
    }
}

bool entry_add_ranges(struct unit *unit, const struct entry *entry, uint64_t code_start,
                      struct range_table *table, uint32_t value)
{
    struct range_reader reader = {unit, unit->file->job, code_start, table, value, 0, false};
    const size_t size_before = table->ranges.size;
    uint64_t start, end;
    if (entry_has(entry, ATTRIBUTE_RANGES)) {
        read_range_list(&reader, &entry->values[ATTRIBUTE_RANGES]);
    } else if (entry_has(entry, ATTRIBUTE_HIGH_PC) &&
               entry_address(unit, entry, ATTRIBUTE_LOW_PC, &start)) {
        if (dwarf_form_is_number(entry->values[ATTRIBUTE_HIGH_PC].form))
            add_range(&reader, start, entry->values[ATTRIBUTE_HIGH_PC].number);
        else if (entry_address(unit, entry, ATTRIBUTE_HIGH_PC, &end))
            add_range(&reader, start, end - start);
    }
    return table->ranges.size > size_before;
}
