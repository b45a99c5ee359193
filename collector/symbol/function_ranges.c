#include "collector/symbol/function_ranges.h"

#include "collector/base/clock.h"
#include "collector/symbol/section.h"

#include <dwarf.h>
#include <errno.h>

enum {
    FORMAT_MASK = 0x0f,
    BASE_MASK = 0x70,
    HEADER_BYTES = 12,
    ENTRY_BYTES_READ = 64,
    CIES_REMEMBERED = 4
};

/* No real table takes a tenth of this. */
#define READING_NS (2 * SECOND_NS)

struct frames {
    struct section section;
    uint64_t address;
    int64_t deadline_ns;
    /* The CIEs that were met last: each one's offset plus one, and how it encodes addresses. */
    struct {
        uint64_t key;
        unsigned encoding;
    } cies[CIES_REMEMBERED];
    unsigned cies_read;
};

static int peek_entry(struct frames *frames, uint64_t offset, struct record *record,
                      struct cursor *cursor)
{
    int result = section_record(&frames->section, offset, frames->deadline_ns, record);
    if (result == 0)
        result = section_peek(&frames->section, record->body.offset, ENTRY_BYTES_READ,
                              frames->deadline_ns, cursor);
    if (result == 0)
        cursor->left = MINIMUM(cursor->left, record->body.size);
    return result;
}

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
static unsigned read_encoding(struct frames *frames, uint64_t offset)
{
    struct record record;
    struct cursor body, *const cursor = &body;
    if (peek_entry(frames, offset, &record, cursor) < 0)
        return DW_EH_PE_omit;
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

static unsigned encoding_of(struct frames *frames, uint64_t cie)
{
    for (size_t i = 0; i < CIES_REMEMBERED; i++)
        if (frames->cies[i].key == cie + 1)
            return frames->cies[i].encoding;
    const size_t slot = frames->cies_read++ % CIES_REMEMBERED;
    frames->cies[slot].key = cie + 1;
    return frames->cies[slot].encoding = read_encoding(frames, cie);
}

/* Moves `offset` on to the next entry. */
static int add_entry(struct frames *frames, uint64_t *offset, struct range_table *table)
{
    struct record record;
    struct cursor cursor;
    int result = peek_entry(frames, *offset, &record, &cursor);
    if (result < 0)
        return result;
    const uint64_t body = record.body.offset, cie = body - cursor_unsigned(&cursor, 4);
    const unsigned encoding = cie == body ? DW_EH_PE_omit : encoding_of(frames, cie);
    result = peek_entry(frames, *offset, &record, &cursor); /* the CIE may have displaced it */
    if (result < 0)
        return result;
    *offset = record.end;
    cursor_skip(&cursor, 4);
    const uint64_t start = read_pointer(&cursor, encoding, frames->address + body + 4);
    const uint64_t size = read_pointer(&cursor, encoding & FORMAT_MASK, 0);
    return !cursor.failed && start != 0 ? range_table_add(table, start, size, 0) : 0;
}

int function_ranges_read(const struct image *image, struct range_table *table)
{
    struct frames frames = {.deadline_ns = monotonic_ns() + READING_NS};
    frames.section =
        section_plain(image, find_frames(image, &frames.address), table->ranges.budget);
    int result = 0;
    for (uint64_t offset = 0; result == 0;)
        result = add_entry(&frames, &offset, table);
    section_free(&frames.section);
    if (result == -ENOMEM) {
        range_table_free(table);
        return result;
    }
    range_table_sort(table);
    return 0;
}
