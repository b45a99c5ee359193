#include "collector/symbol/dwarf_file.h"

#include <dwarf.h>
#include <stdio.h>

enum { UNITS_MAX = 4 << 20, UNIT_HEAD_BYTES = 4096, UNIT_ID_BYTES = 8 };

static const char *const section_suffixes[DEBUG_SECTION_COUNT] = {
    "info", "abbrev",   "addr", "ranges",      "rnglists", "aranges",
    "line", "line_str", "str",  "str_offsets", "cu_index",
};

void dwarf_file_init(struct dwarf_file *file, const struct image *image, const char *ending,
                     struct debug_job *job, struct budget *budget)
{
    file->address_size = (uint8_t)image_address_size(image);
    file->job = job;
    file->budget = file->unit_ends.budget = budget;
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
        char suffix[24];
        snprintf(suffix, sizeof suffix, "%s%s", section_suffixes[i],
                 i == DEBUG_CU_INDEX ? "" : ending);
        file->sections[i] = section_debug(image, suffix, budget);
    }
    for (size_t i = 0; i < OPEN_UNITS_MAX; i++) {
        file->open_units[i].bytes.budget = budget;
        file->open_units[i].abbreviations = abbreviations_empty(budget);
    }
}

void dwarf_file_forget_units(struct dwarf_file *file)
{
    for (size_t i = 0; i < OPEN_UNITS_MAX; i++) {
        file->open_units[i].file = NULL;
        file->open_units[i].last_use = 0;
    }
}

static void drop_contents(struct dwarf_file *file, void (*drop)(struct section *section))
{
    for (struct unit *unit = file->open_units; unit < file->open_units + OPEN_UNITS_MAX; unit++) {
        array_free(&unit->bytes);
        abbreviations_free(&unit->abbreviations);
    }
    dwarf_file_forget_units(file);
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
        drop(&file->sections[i]);
}

void dwarf_file_unload(struct dwarf_file *file)
{
    drop_contents(file, section_unload);
}

void dwarf_file_close(struct dwarf_file *file)
{
    drop_contents(file, section_close);
}

void dwarf_file_free(struct dwarf_file *file)
{
    drop_contents(file, section_free);
    array_free(&file->unit_ends);
}

bool dwarf_file_record(struct dwarf_file *file, enum debug_section which, uint64_t offset,
                       struct contribution *contribution)
{
    return debug_job_check(file->job, section_contribution(&file->sections[which], offset,
                                                           file->job->deadline_ns, contribution));
}

bool dwarf_file_peek(struct dwarf_file *file, enum debug_section which, uint64_t offset,
                     size_t wanted, struct scanner *scanner)
{
    return debug_job_check(file->job, section_peek(&file->sections[which], offset, wanted,
                                                   file->job->deadline_ns, scanner));
}

static struct scanner scanner_at(const struct unit *unit, uint64_t offset)
{
    const uint64_t skipped = offset - unit->offset;
    if (skipped >= unit->bytes.size)
        return (struct scanner){.failed = true};
    return (struct scanner){(const uint8_t *)unit->bytes.data + skipped, unit->bytes.size - skipped,
                            false};
}

static int read_values(const struct unit *unit, const struct abbreviation *abbreviation,
                       struct scanner *scanner, struct entry *entry)
{
    const struct field *const fields = unit->abbreviations.fields.data;
    for (uint32_t i = 0; i < abbreviation->field_count; i++) {
        const struct field *const field = &fields[abbreviation->first_field + i];
        struct dwarf_value *const value = &entry->values[field->attribute];
        entry->present |= 1U << field->attribute;
        if (field->size < 0) {
            const int result = dwarf_form_read(scanner, field->form, unit->format, value);
            if (result < 0)
                return result;
        } else if (field->attribute == ATTRIBUTE_OTHER) {
            scanner_skip(scanner, (uint64_t)field->size);
        } else {
            value->form = field->form;
            value->number = field->constant + scanner_unsigned(scanner, (uint64_t)field->size);
        }
    }
    return 0;
}

/* 1 if the entry runs past the bytes that are loaded, and -1 on any other failure. */
static int read_entry(struct unit *unit, uint64_t offset, struct entry *entry)
{
    struct debug_job *const job = unit->file->job;
    struct scanner scanner = scanner_at(unit, offset);
    const uint64_t code = scanner_leb128(&scanner, false);
    entry->offset = offset;
    entry->tag = entry->present = 0;
    entry->has_children = false;
    if (code != 0 && !scanner.failed) {
        const struct abbreviation *const abbreviation =
            abbreviations_find(&unit->abbreviations, code, job);
        if (!abbreviation ||
            !debug_job_check(job, read_values(unit, abbreviation, &scanner, entry)))
            return -1;
        entry->tag = abbreviation->tag;
        entry->has_children = abbreviation->has_children;
    }
    entry->end = unit->offset + unit->bytes.size - scanner.left;
    return scanner.failed;
}

bool unit_read_entry(struct unit *unit, uint64_t offset, struct entry *entry)
{
    const int result = read_entry(unit, offset, entry);
    return result >= 0 && debug_job_expect(unit->file->job, result == 0);
}

static bool load(struct unit *unit, uint64_t size)
{
    struct debug_job *const job = unit->file->job;
    const struct extent range = {unit->offset, MINIMUM(size, unit->end - unit->offset)};
    return debug_job_check(job, section_load(&unit->file->sections[DEBUG_INFO], range,
                                             job->deadline_ns, &unit->bytes));
}

/* The root is read again, since its strings point among the bytes. */
static bool load_whole(struct unit *unit)
{
    return unit->bytes.size == unit->end - unit->offset ||
           (load(unit, UINT64_MAX) && unit_read_entry(unit, unit->root.offset, &unit->root));
}

/* Sets the format, the abbreviations and the root's offset. */
static int read_header(struct unit *unit, const struct contribution *contribution)
{
    struct scanner scanner = scanner_at(unit, contribution->body.offset);
    struct dwarf_format format = {(uint16_t)scanner_unsigned(&scanner, 2),
                                  contribution->offset_size, 0};
    uint64_t type = DW_UT_compile;
    if (format.version >= 5) {
        type = scanner_unsigned(&scanner, 1);
        format.address_size = (uint8_t)scanner_unsigned(&scanner, 1);
    }
    const uint64_t abbreviations =
        unit->file->skeleton.starts[DEBUG_ABBREV] + scanner_unsigned(&scanner, format.offset_size);
    if (format.version < 5)
        format.address_size = (uint8_t)scanner_unsigned(&scanner, 1);
    const bool split = type == DW_UT_skeleton || type == DW_UT_split_compile;
    unit->id = split ? scanner_unsigned(&scanner, UNIT_ID_BYTES) : 0;
    if (type == DW_UT_type || type == DW_UT_split_type)
        scanner_skip(&scanner, UNIT_ID_BYTES + format.offset_size);
    if (scanner.failed)
        return -EBADMSG;
    if (format.version < 2 || format.version > 5 ||
        format.address_size != unit->file->address_size || type < DW_UT_compile ||
        type > DW_UT_split_type)
        return -ENOTSUP;
    unit->format = format;
    unit->root.offset = unit->offset + unit->bytes.size - scanner.left;
    abbreviations_reset(&unit->abbreviations, &unit->file->sections[DEBUG_ABBREV], abbreviations,
                        format);
    return 0;
}

static bool begin(struct unit *unit, struct dwarf_file *file, uint64_t offset, bool whole)
{
    struct contribution contribution;
    if (!dwarf_file_record(file, DEBUG_INFO, offset, &contribution))
        return false;
    unit->file = file;
    unit->offset = offset;
    unit->end = contribution.end;
    if (!load(unit, whole ? UINT64_MAX : UNIT_HEAD_BYTES) ||
        !debug_job_check(file->job, read_header(unit, &contribution)))
        return false;
    const int result = read_entry(unit, unit->root.offset, &unit->root);
    if (result < 0 || (result > 0 && !(load(unit, UINT64_MAX) &&
                                       unit_read_entry(unit, unit->root.offset, &unit->root))))
        return false;
    if (entry_has(&unit->root, ATTRIBUTE_DWO_ID) &&
        dwarf_form_is_number(unit->root.values[ATTRIBUTE_DWO_ID].form))
        unit->id = unit->root.values[ATTRIBUTE_DWO_ID].number;
    return true;
}

struct unit *unit_open(struct dwarf_file *file, uint64_t offset, bool whole)
{
    struct unit *unit = NULL, *oldest = &file->open_units[0];
    for (struct unit *slot = oldest; slot < file->open_units + OPEN_UNITS_MAX && !unit; slot++) {
        if (slot->file && slot->offset == offset)
            unit = slot;
        else if (slot->last_use < oldest->last_use)
            oldest = slot;
    }
    const bool opened = unit ? !whole || load_whole(unit) : begin(oldest, file, offset, whole);
    unit = unit ? unit : oldest;
    unit->file = opened ? file : NULL;
    unit->last_use = opened ? ++file->uses : 0;
    return opened ? unit : NULL;
}

/* Units can only be found by stepping from the first, so their ends are remembered. */
static bool find_unit_start(struct dwarf_file *file, uint64_t offset, uint64_t *start)
{
    size_t high = BUFFER_COUNT(&file->unit_ends, uint64_t), low = 0;
    uint64_t listed = high ? ((const uint64_t *)file->unit_ends.data)[high - 1] : 0;
    for (struct contribution contribution; listed <= offset; listed = contribution.end, high++)
        if (!dwarf_file_record(file, DEBUG_INFO, listed, &contribution) ||
            !debug_job_check(file->job, high < UNITS_MAX
                                            ? array_append(&file->unit_ends, &contribution.end,
                                                           sizeof(contribution.end))
                                            : -E2BIG))
            return false;
    const uint64_t *const ends = file->unit_ends.data;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (ends[middle] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    *start = low ? ends[low - 1] : 0;
    return true;
}

struct unit *unit_around(struct dwarf_file *file, uint64_t offset)
{
    for (struct unit *unit = file->open_units; unit < file->open_units + OPEN_UNITS_MAX; unit++)
        if (unit->file && offset >= unit->offset && offset < unit->end)
            return unit_open(file, unit->offset, true);
    uint64_t start;
    return debug_job_expect(file->job, offset < file->sections[DEBUG_INFO].size) &&
                   find_unit_start(file, offset, &start)
               ? unit_open(file, start, true)
               : NULL;
}
