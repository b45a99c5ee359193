#include "collector/symbol/debug_sections.h"

#include "collector/base/clock.h"
#include "collector/symbol/pool.h"

#include <dwarf.h>
#include <errno.h>
#include <setjmp.h>
#include <stdio.h>

enum {
    STEPS_BETWEEN_CLOCKS = 1024,
    UNITS_MAX = 4 << 20,
    TABLE_SLACK_BYTES = 128 * 1024,
    TABLE_BYTES_MAX = 16 << 20,
    MALLOC_HEADROOM_BYTES = 96 * 1024,
};

static const char *const section_suffixes[DEBUG_SECTION_COUNT] = {
    "info",    "abbrev", "addr",     "ranges", "rnglists",
    "aranges", "line",   "line_str", "str",    "str_offsets",
};

/* libdw's handler takes no argument and must not return; its default calls exit. */
static THREAD_LOCAL jmp_buf *memory_exit;

static __attribute__((noreturn)) void leave_libdw(void)
{
    longjmp(*memory_exit, 1);
}

void debug_job_run(struct debug_job *job, void (*function)(void *), void *context)
{
    jmp_buf here;
    memory_exit = &here;
    if (setjmp(here) == 0)
        function(context);
    else
        job->error = -ENOMEM;
    memory_exit = NULL;
}

bool debug_job_check(struct debug_job *job, int result)
{
    if (result == -ETIME || result == -ENOMEM)
        job->error = result;
    return result == 0;
}

bool debug_job_continues(struct debug_job *job)
{
    if (++job->steps % STEPS_BETWEEN_CLOCKS == 0 && monotonic_ns() >= job->deadline_ns)
        job->error = -ETIME;
    return job->error == 0;
}

static bool load(struct debug_sections *file, enum debug_section which, uint64_t offset,
                 uint64_t size)
{
    return debug_job_check(
        file->job, section_load(&file->sections[which], offset, size, file->job->deadline_ns));
}

bool debug_record(struct debug_sections *file, enum debug_section which, uint64_t offset,
                  uint64_t wanted, struct record *record)
{
    return debug_job_check(file->job, section_record(&file->sections[which], offset, wanted,
                                                     file->job->deadline_ns, record));
}

uint64_t entry_number(Dwarf_Die *entry, unsigned attribute, uint64_t otherwise)
{
    Dwarf_Attribute found;
    Dwarf_Word value;
    if (!dwarf_attr(entry, attribute, &found))
        return otherwise;
    /* libdw would check an offset against a section that it has not been shown. */
    if (found.form == DW_FORM_sec_offset) {
        Dwarf_Die root;
        uint8_t offset_size;
        if (!dwarf_diecu(entry, &root, NULL, &offset_size))
            return otherwise;
        return cursor_unsigned(&(struct cursor){.at = found.valp, .left = offset_size},
                               offset_size);
    }
    if (found.form == DW_FORM_data4 || found.form == DW_FORM_data8) {
        const size_t size = found.form == DW_FORM_data4 ? 4 : 8;
        return cursor_unsigned(&(struct cursor){.at = found.valp, .left = size}, size);
    }
    return dwarf_formudata(&found, &value) == 0 ? value : otherwise;
}

static void unit_close(struct unit *unit)
{
    dwarf_end(unit->dwarf);
    elf_end(unit->elf);
    *unit = (struct unit){0};
}

/* An ELF file of empty sections, whose data libelf lets its caller replace. */
static Elf *open_shell(struct unit *unit)
{
    unit->shell.header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shoff = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = COUNT_OF(unit->shell.sections),
        .e_shstrndx = COUNT_OF(unit->shell.sections) - 1,
    };
    const size_t names_offset = (size_t)(unit->shell.names - (char *)&unit->shell);
    unsigned used = 1;
    for (size_t i = 0; i < DEBUG_SHOWN_COUNT; i++) {
        unit->shell.sections[i + 1] =
            (Elf64_Shdr){.sh_name = used, .sh_type = SHT_PROGBITS, .sh_size = 1};
        used += 1 + (unsigned)snprintf(unit->shell.names + used, sizeof(unit->shell.names) - used,
                                       ".debug_%s", section_suffixes[i]);
    }
    unit->shell.sections[DEBUG_SHOWN_COUNT + 1] =
        (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = names_offset, .sh_size = used};
    elf_version(EV_CURRENT);
    return elf_memory((char *)&unit->shell, sizeof(unit->shell));
}

/* libdw does not check every malloc, so it is not entered when memory is already short. */
static bool malloc_has_headroom(void)
{
    void *volatile probe = malloc(MALLOC_HEADROOM_BYTES);
    const bool enough = probe != NULL;
    free(probe);
    return enough;
}

static int show_to_libdw(struct unit *unit)
{
    unit->elf = malloc_has_headroom() ? open_shell(unit) : NULL;
    for (size_t i = 0; i < DEBUG_SHOWN_COUNT; i++) {
        struct section *const section = &unit->file->sections[i];
        Elf_Data *const data = elf_getdata(elf_getscn(unit->elf, i + 1), NULL);
        if (!data || section_reserve(section) == -ENOMEM)
            return -ENOMEM;
        data->d_buf = i == DEBUG_INFO ? section->data + unit->offset : section->data;
        data->d_size = i == DEBUG_INFO ? unit->end - unit->offset
                       : section->data ? section->size
                                       : 0;
    }
    unit->dwarf = dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL);
    if (!unit->dwarf)
        return -ENOMEM;
    dwarf_new_oom_handler(unit->dwarf, leave_libdw);
    Dwarf_Off next;
    size_t header_size;
    if (dwarf_nextcu(unit->dwarf, 0, &next, &header_size, NULL, NULL, NULL) != 0 ||
        !dwarf_offdie(unit->dwarf, header_size, &unit->root))
        return -EBADMSG;
    return 0;
}

/* DWARF 5's tables for one unit have a header, which `base` points just past. */
static void load_unit_table(struct unit *unit, enum debug_section which, uint64_t base,
                            uint64_t header_after_length)
{
    struct record record;
    const uint64_t header_size = (unit->offset_size == 8 ? 12 : 4) + header_after_length;
    if (unit->version >= 5)
        debug_record(unit->file, which, base - header_size, UINT64_MAX, &record);
    else
        load(unit->file, which, base, UINT64_MAX);
}

static void load_unit_tables(struct unit *unit)
{
    const uint64_t addresses = entry_number(
        &unit->root, DW_AT_addr_base, entry_number(&unit->root, DW_AT_GNU_addr_base, UINT64_MAX));
    const uint64_t lists = entry_number(&unit->root, DW_AT_rnglists_base, UINT64_MAX);
    if (addresses != UINT64_MAX)
        load_unit_table(unit, DEBUG_ADDR, addresses, 4);
    if (lists != UINT64_MAX)
        load_unit_table(unit, DEBUG_RNGLISTS, lists, 8);
}

/* Abbreviations and range lists do not record their length. Each of their items describes one of
 * the unit's entries, so the unit's length bounds it; the slack is for tables that units share. */
static bool load_unmeasured(struct unit *unit, enum debug_section which, uint64_t offset)
{
    return load(unit->file, which, offset,
                MINIMUM(unit->end - unit->offset + TABLE_SLACK_BYTES, TABLE_BYTES_MAX));
}

static bool unit_begin(struct unit *unit, struct debug_sections *file, uint64_t offset)
{
    struct record record;
    if (!debug_record(file, DEBUG_INFO, offset, UNIT_HEAD_BYTES, &record))
        return false;
    *unit = (struct unit){
        .file = file, .offset = offset, .end = record.end, .offset_size = record.offset_size};
    unit->version = (unsigned)cursor_unsigned(&record.body, 2);
    cursor_skip(&record.body, unit->version >= 5 ? 2 : 0); /* unit type and address size */
    const uint64_t abbreviations = cursor_unsigned(&record.body, record.offset_size);
    if (!load_unmeasured(unit, DEBUG_ABBREV, abbreviations) ||
        !debug_job_check(file->job, show_to_libdw(unit)))
        return false;
    load_unit_tables(unit);
    return file->job->error == 0;
}

struct unit *unit_open(struct debug_sections *file, uint64_t offset, bool whole)
{
    struct unit *unit = NULL, *oldest = &file->open_units[0];
    for (struct unit *slot = oldest; slot < file->open_units + OPEN_UNITS_MAX && !unit; slot++) {
        if (slot->dwarf && slot->offset == offset)
            unit = slot;
        else if (slot->last_use < oldest->last_use)
            oldest = slot;
    }
    if (!unit) {
        unit = oldest;
        unit_close(unit);
        if (!unit_begin(unit, file, offset)) {
            unit_close(unit);
            return NULL;
        }
    }
    unit->last_use = ++file->uses;
    if (whole && !unit->whole)
        unit->whole = load(file, DEBUG_INFO, offset, unit->end - offset);
    return unit->whole || !whole ? unit : NULL;
}

/* Units can only be found by stepping from the first, so their ends are remembered. */
static bool find_unit_start(struct debug_sections *file, uint64_t offset, uint64_t *start)
{
    size_t high = BUFFER_COUNT(&file->unit_ends, uint64_t), low = 0;
    uint64_t listed = high ? ((const uint64_t *)file->unit_ends.data)[high - 1] : 0;
    for (struct record record; listed <= offset; listed = record.end, high++)
        if (high >= UNITS_MAX || !debug_record(file, DEBUG_INFO, listed, 0, &record) ||
            !debug_job_check(file->job,
                             buffer_append(&file->unit_ends, &record.end, sizeof(record.end))))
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

struct unit *unit_entry_at(struct debug_sections *file, uint64_t offset, Dwarf_Die *entry)
{
    uint64_t start = UINT64_MAX;
    for (const struct unit *unit = file->open_units; unit < file->open_units + OPEN_UNITS_MAX;
         unit++)
        if (unit->dwarf && offset >= unit->offset && offset < unit->end)
            start = unit->offset;
    if (offset >= file->sections[DEBUG_INFO].size ||
        (start == UINT64_MAX && !find_unit_start(file, offset, &start)))
        return NULL;
    struct unit *const unit = unit_open(file, start, true);
    return unit && dwarf_offdie(unit->dwarf, offset - start, entry) ? unit : NULL;
}

static struct cursor value_of(const struct unit *unit, const Dwarf_Attribute *attribute)
{
    const uint8_t *const end = unit->file->sections[DEBUG_INFO].data + unit->end;
    return (struct cursor){.at = attribute->valp,
                           .left = attribute->valp < end ? (size_t)(end - attribute->valp) : 0};
}

struct unit *unit_follow(struct unit *unit, Dwarf_Attribute *reference, Dwarf_Die *entry)
{
    struct cursor value = value_of(unit, reference);
    struct debug_sections *file = unit->file->supplement;
    unsigned size = unit->offset_size;
    switch (reference->form) {
    case DW_FORM_ref_addr:
        file = unit->file;
        size = unit->version == 2 ? sizeof(uint64_t) : size;
        break;
    case DW_FORM_GNU_ref_alt:
        break;
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
        size = reference->form == DW_FORM_ref_sup4 ? 4 : 8;
        break;
    case DW_FORM_ref_sig8: /* only types are reached this way */
        return NULL;
    default:
        return dwarf_formref_die(reference, entry) ? unit : NULL;
    }
    return file ? unit_entry_at(file, cursor_unsigned(&value, size), entry) : NULL;
}

void unit_load_ranges(struct unit *unit, Dwarf_Die *entry)
{
    Dwarf_Attribute ranges;
    if (!dwarf_attr(entry, DW_AT_ranges, &ranges) || ranges.form == DW_FORM_rnglistx)
        return;
    const enum debug_section which = unit->version >= 5 ? DEBUG_RNGLISTS : DEBUG_RANGES;
    const uint64_t offset = entry_number(entry, DW_AT_ranges, 0);
    if (entry->addr == unit->root.addr)
        load_unmeasured(unit, which, offset);
    else
        load(unit->file, which, offset, TABLE_SLACK_BYTES);
}

static const char *string_in(struct debug_sections *file, enum debug_section which, uint64_t offset)
{
    const char *text = NULL;
    if (file)
        debug_job_check(file->job, section_string(&file->sections[which], offset,
                                                  file->job->deadline_ns, &text));
    return text;
}

static const char *indexed_string(struct unit *unit, uint64_t index)
{
    const struct section *const offsets = &unit->file->sections[DEBUG_STR_OFFSETS];
    const uint64_t at =
        entry_number(&unit->root, DW_AT_str_offsets_base, 0) + index * unit->offset_size;
    if (!load(unit->file, DEBUG_STR_OFFSETS, at, unit->offset_size))
        return NULL;
    struct cursor cursor = {.at = offsets->data + at, .left = offsets->size - at};
    return string_in(unit->file, DEBUG_STR, cursor_unsigned(&cursor, unit->offset_size));
}

const char *unit_string_at(struct unit *unit, unsigned form, uint64_t value)
{
    switch (form) {
    case DW_FORM_strp:
        return string_in(unit->file, DEBUG_STR, value);
    case DW_FORM_line_strp:
        return string_in(unit->file, DEBUG_LINE_STR, value);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return string_in(unit->file->supplement, DEBUG_STR, value);
    default:
        return NULL;
    }
}

const char *unit_string(struct unit *unit, Dwarf_Die *entry, unsigned attribute)
{
    Dwarf_Attribute found;
    if (!dwarf_attr(entry, attribute, &found))
        return NULL;
    struct cursor value = value_of(unit, &found);
    if (found.form == DW_FORM_string)
        return cursor_string(&value);
    if (found.form == DW_FORM_strx)
        return indexed_string(unit, cursor_leb128(&value, false));
    if (found.form >= DW_FORM_strx1 && found.form <= DW_FORM_strx4)
        return indexed_string(unit, cursor_unsigned(&value, found.form - DW_FORM_strx1 + 1));
    return unit_string_at(unit, found.form, cursor_unsigned(&value, unit->offset_size));
}

void debug_sections_init(struct debug_sections *file, const struct image *image,
                         struct debug_sections *supplement, struct debug_job *job)
{
    file->supplement = supplement;
    file->job = job;
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
        file->sections[i] = section_debug(image, section_suffixes[i]);
}

void debug_sections_unload(struct debug_sections *file)
{
    for (size_t i = 0; i < OPEN_UNITS_MAX; i++)
        if (file->open_units[i].elf)
            unit_close(&file->open_units[i]);
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
        section_unload(&file->sections[i]);
}

void debug_sections_free(struct debug_sections *file)
{
    debug_sections_unload(file);
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
        section_free(&file->sections[i]);
    buffer_free(&file->unit_ends);
}

size_t debug_sections_bytes(const struct debug_sections *file)
{
    size_t bytes = whole_pages(file->unit_ends.size);
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++)
        bytes += section_bytes(&file->sections[i]);
    return bytes;
}
