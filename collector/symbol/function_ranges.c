#include "collector/symbol/function_ranges.h"

#include "collector/symbol/section.h"

#include <dwarf.h>
#include <errno.h>

enum { FORMAT_MASK = 0x0f, BASE_MASK = 0x70, HEADER_BYTES = 12, ENTRY_BYTES_READ = 64 };

/* `address` is that of the value itself. */
static uint64_t read_pointer(struct cursor *cursor, unsigned encoding, uint64_t address)
{
    const uint64_t base = (encoding & BASE_MASK) == DW_EH_PE_pcrel ? address : 0;
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_sdata4:
        return base + (uint64_t)(int32_t)cursor_unsigned(cursor, 4);
    case DW_EH_PE_udata4:
        return base + cursor_unsigned(cursor, 4);
    case DW_EH_PE_absptr:
    case DW_EH_PE_sdata8:
    case DW_EH_PE_udata8:
        return base + cursor_unsigned(cursor, 8);
    default:
        cursor->failed = true;
        return 0;
    }
}

/* How the functions that share a CIE encode their addresses. */
static unsigned read_encoding(struct section *frames, uint64_t offset)
{
    struct record record;
    if (section_record(frames, offset, ENTRY_BYTES_READ, INT64_MAX, &record) < 0)
        return DW_EH_PE_omit;
    struct cursor *const cursor = &record.body;
    cursor_skip(cursor, 4 + 1); /* id and version */
    const char *const augmentation = cursor_string(cursor);
    if (augmentation[0] != 'z')
        return DW_EH_PE_absptr;
    for (int i = 0; i < 4; i++) /* two alignments, return register and augmentation size */
        cursor_leb128(cursor, false);
    for (const char *letter = augmentation; *letter; letter++) {
        if (*letter == 'R')
            return (unsigned)cursor_unsigned(cursor, 1);
        if (*letter == 'P')
            read_pointer(cursor, (unsigned)cursor_unsigned(cursor, 1), 0);
        else if (*letter == 'L')
            cursor_skip(cursor, 1);
    }
    return DW_EH_PE_absptr;
}

static struct extent find_frames(const struct image *image, uint64_t *address)
{
    const Elf64_Shdr *const section = image_section(image, ".eh_frame");
    if (section) {
        *address = section->sh_addr;
        return section_extent(section);
    }
    const Elf64_Phdr *const segment = image_segment(image, PT_GNU_EH_FRAME);
    uint8_t header[HEADER_BYTES];
    if (!segment || image_read(image, segment->p_offset, header, sizeof(header)) < 0)
        return (struct extent){0};
    struct cursor cursor = {.at = header + 4, .left = sizeof(header) - 4};
    *address = read_pointer(&cursor, header[1], segment->p_vaddr + 4);
    return cursor.failed ? (struct extent){0} : image_extent_at(image, *address);
}

int function_ranges_read(const struct image *image, struct range_table *table)
{
    uint64_t address = 0, last_cie = UINT64_MAX;
    unsigned encoding = DW_EH_PE_omit;
    struct section frames = section_plain(image, find_frames(image, &address));
    struct record record;
    int result = 0;
    for (uint64_t offset = 0; result == 0; offset = record.end) {
        result = section_record(&frames, offset, ENTRY_BYTES_READ, INT64_MAX, &record);
        if (result < 0)
            break;
        const uint64_t body = (uint64_t)(record.body.at - frames.data);
        const uint64_t cie = body - cursor_unsigned(&record.body, 4);
        if (cie == body)
            continue;
        if (cie != last_cie)
            encoding = read_encoding(&frames, cie);
        last_cie = cie;
        const uint64_t start = read_pointer(&record.body, encoding, address + body + 4);
        const uint64_t size = read_pointer(&record.body, encoding & FORMAT_MASK, 0);
        if (!record.body.failed && start != 0)
            result = range_table_add(table, start, size, 0);
    }
    section_free(&frames);
    if (result == -ENOMEM) {
        range_table_free(table);
        return result;
    }
    range_table_sort(table);
    return 0;
}
