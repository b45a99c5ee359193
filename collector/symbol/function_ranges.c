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
    const struct image *image;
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

static int peek_entry(struct frames *frames, uint64_t offset, struct contribution *contribution,
                      struct scanner *scanner)
{
    *scanner = (struct scanner){0};
    int result = section_contribution(&frames->section, offset, frames->deadline_ns, contribution);
    if (result == 0)
        result = section_peek(&frames->section, contribution->body.offset, ENTRY_BYTES_READ,
                              frames->deadline_ns, scanner);
    if (result == 0)
        scanner->left = MINIMUM(scanner->left, contribution->body.size);
    return result;
}

/* `address` is that of the value itself. */
static uint64_t read_pointer(const struct image *image, struct scanner *scanner, unsigned encoding,
                             uint64_t address)
{
    const uint64_t base = (encoding & BASE_MASK) == DW_EH_PE_pcrel ? address : 0;
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_sdata4:
        return base + (uint64_t)(int32_t)scanner_unsigned(scanner, 4);
    case DW_EH_PE_udata4:
        return base + scanner_unsigned(scanner, 4);
    case DW_EH_PE_absptr:
        return base + scanner_unsigned(scanner, image_address_size(image));
    case DW_EH_PE_sdata8:
    case DW_EH_PE_udata8:
        return base + scanner_unsigned(scanner, 8);
    default:
        scanner->failed = true;
        return 0;
    }
}

/* How the functions that share a CIE encode their addresses. */
static unsigned read_encoding(struct frames *frames, uint64_t offset)
{
    struct contribution contribution;
    struct scanner body, *const scanner = &body;
    if (peek_entry(frames, offset, &contribution, scanner) < 0)
        return DW_EH_PE_omit;
    scanner_skip(scanner, 4 + 1); /* id and version */
    const char *const augmentation = scanner_string(scanner);
    if (augmentation[0] != 'z')
        return DW_EH_PE_absptr;
    for (int i = 0; i < 4; i++) /* two alignments, return register and augmentation size */
        scanner_leb128(scanner, false);
    for (const char *letter = augmentation; *letter; letter++) {
        if (*letter == 'R')
            return (unsigned)scanner_unsigned(scanner, 1);
        if (*letter == 'P')
            read_pointer(frames->image, scanner, (unsigned)scanner_unsigned(scanner, 1), 0);
        else if (*letter == 'L')
            scanner_skip(scanner, 1);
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
    struct scanner scanner = {.at = header + 4, .left = sizeof(header) - 4};
    *address = read_pointer(image, &scanner, header[1], segment->p_vaddr + 4);
    return scanner.failed ? (struct extent){0} : image_extent_at(image, *address);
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
    struct contribution contribution;
    struct scanner scanner;
    int result = peek_entry(frames, *offset, &contribution, &scanner);
    if (result < 0)
        return result;
    const uint64_t body = contribution.body.offset, cie = body - scanner_unsigned(&scanner, 4);
    const unsigned encoding = cie == body ? DW_EH_PE_omit : encoding_of(frames, cie);
    result =
        peek_entry(frames, *offset, &contribution, &scanner); /* the CIE may have displaced it */
    if (result < 0)
        return result;
    *offset = contribution.end;
    scanner_skip(&scanner, 4);
    const uint64_t start =
        read_pointer(frames->image, &scanner, encoding, frames->address + body + 4);
    const uint64_t size = read_pointer(frames->image, &scanner, encoding & FORMAT_MASK, 0);
    return !scanner.failed && start != 0 ? range_table_add(table, start, size, 0) : 0;
}

int function_ranges_read(const struct image *image, struct range_table *table)
{
    struct frames frames = {.image = image, .deadline_ns = monotonic_ns() + READING_NS};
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
