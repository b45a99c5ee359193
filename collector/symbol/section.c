#include "collector/symbol/section.h"

#include "collector/symbol/deadline.h"
#include "collector/symbol/elf_records.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>

#define SECTION_BYTES_MAX (UINT64_C(16384) * MIB)
#define LOAD_BYTES_MAX (1024 * MIB)

enum {
    READ_BYTES_MAX = 4 << 20, /* between looks at the clock */
    SPAN_BYTES_MIN = 256 << 10,
    SPANS_MAX = 64,
    /* In sections below these sizes, the spans on the way to the wanted one are kept too. */
    SMALL_ZLIB_BYTES = 16 << 20,
    SMALL_ZSTD_BYTES = 64 << 20,
    COMPRESSED_BY_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which older headers lack */
    RECORD_LENGTH_MAX = 12,
    SHORT_STRING = 256,
};

static struct section unreadable(int error)
{
    return (struct section){.size = 1, .error = error};
}

struct section section_plain(const struct image *image, struct extent extent, struct budget *budget)
{
    if (extent.offset > image->size || extent.size > image->size - extent.offset)
        return unreadable(-EBADMSG);
    return (struct section){.size = extent.size,
                            .stored = {image, extent, ENCODING_PLAIN},
                            .window.budget = budget,
                            .spans.budget = budget,
                            .decompressor.restart_points.budget = budget};
}

static struct section compressed(struct section section, size_t header_size, enum encoding encoding,
                                 uint64_t size)
{
    if (section.size <= header_size || size == 0)
        return unreadable(-EBADMSG);
    if (size > SECTION_BYTES_MAX)
        return unreadable(-E2BIG);
    section.stored.extent.offset += header_size;
    section.stored.extent.size -= header_size;
    section.stored.encoding = encoding;
    section.size = size;
    return section;
}

static struct section with_compression_header(struct section section)
{
    Elf64_Chdr header;
    const struct image *const image = section.stored.image;
    if (section.error ||
        elf_records_read(image, ELF_COMPRESSION, section.stored.extent.offset, 0, &header, 1) < 0)
        return unreadable(-EBADMSG);
    if (header.ch_type != ELFCOMPRESS_ZLIB && header.ch_type != COMPRESSED_BY_ZSTD)
        return unreadable(-ENOTSUP);
    return compressed(section, elf_record_size(image, ELF_COMPRESSION),
                      header.ch_type == ELFCOMPRESS_ZLIB ? ENCODING_ZLIB : ENCODING_ZSTD,
                      header.ch_size);
}

struct section section_debug(const struct image *image, const char *suffix, struct budget *budget)
{
    char name[32];
    snprintf(name, sizeof(name), ".debug_%s", suffix);
    const Elf64_Shdr *header = image_section(image, name);
    if (header) {
        const struct section section = section_plain(image, section_extent(header), budget);
        return header->sh_flags & SHF_COMPRESSED ? with_compression_header(section) : section;
    }
    snprintf(name, sizeof(name), ".zdebug_%s", suffix);
    header = image_section(image, name);
    if (!header)
        return (struct section){0};
    const size_t magic_size = strlen("ZLIB");
    uint64_t size;
    if (image_read(image, header->sh_offset + magic_size, &size, sizeof(size)) < 0)
        return unreadable(-EBADMSG);
    return compressed(section_plain(image, section_extent(header), budget),
                      magic_size + sizeof(size), ENCODING_ZLIB, be64toh(size));
}

static uint64_t span_size(const struct section *section)
{
    return MINIMUM(MAXIMUM(section->size / SPANS_MAX + 1, SPAN_BYTES_MIN), section->size);
}

static void drop_spans(struct section *section)
{
    uint8_t **const spans = section->spans.data;
    for (size_t i = 0; i < BUFFER_COUNT(&section->spans, uint8_t *); i++) {
        budget_free(section->spans.budget, spans[i], span_size(section));
        spans[i] = NULL;
    }
}

/* Decompresses the wanted span, or else the next one on the way to it. */
static int step_towards(struct section *section, uint64_t wanted, int64_t deadline_ns)
{
    struct budget *const budget = section->spans.budget;
    const uint64_t size = span_size(section);
    if (section->damaged && wanted >= section->first_damaged_span)
        return -EBADMSG;
    uint8_t *bytes = budget_allocate(budget, size);
    if (!bytes) {
        drop_spans(section);
        bytes = budget_allocate(budget, size);
    }
    if (!bytes)
        return -ENOMEM;
    pages_populate(bytes, size);
    const uint64_t number = decompressor_nearest(&section->decompressor, &section->stored, wanted);
    const struct span span = {number, number * size, MINIMUM(size, section->size - number * size),
                              bytes, .is_last = section->size - number * size <= size};
    const int result =
        decompressor_read(&section->decompressor, &section->stored, &span, deadline_ns);
    if (result == -EBADMSG) {
        section->damaged = true;
        section->first_damaged_span = number;
    }
    const bool small =
        section->size <
        (section->stored.encoding == ENCODING_ZLIB ? SMALL_ZLIB_BYTES : SMALL_ZSTD_BYTES);
    uint8_t **const spans = section->spans.data;
    if (result == 0 && !spans[number] && (number == wanted || small))
        spans[number] = bytes;
    else
        budget_free(budget, bytes, size);
    return result;
}

/* Copies as much of a range as lies in one span, and returns how much that was. */
static int64_t copy_from_span(struct section *section, struct extent range, uint8_t *bytes,
                              int64_t deadline_ns)
{
    static const uint8_t *const none[SPANS_MAX];
    if (section->spans.size == 0 && array_append(&section->spans, none, sizeof none) < 0)
        return -ENOMEM;
    uint8_t *const *const spans = section->spans.data;
    const uint64_t number = range.offset / span_size(section);
    const uint64_t skipped = range.offset % span_size(section);
    while (!spans[number]) {
        const int result = step_towards(section, number, deadline_ns);
        if (result < 0)
            return result;
    }
    const uint64_t size = MINIMUM(range.size, span_size(section) - skipped);
    memcpy(bytes, spans[number] + skipped, size);
    return (int64_t)size;
}

static int64_t copy_from_file(const struct section *section, struct extent range, uint8_t *bytes)
{
    const uint64_t size = MINIMUM(range.size, READ_BYTES_MAX);
    const int result = image_read(section->stored.image,
                                  section->stored.extent.offset + range.offset, bytes, size);
    return result < 0 ? result : (int64_t)size;
}

int section_load(struct section *section, struct extent range, int64_t deadline_ns,
                 struct array *bytes)
{
    if (section->error)
        return section->error;
    if (range.offset > section->size || range.size > section->size - range.offset)
        return -EBADMSG;
    const int result = range.size > LOAD_BYTES_MAX ? -E2BIG : array_resize(bytes, range.size);
    if (result < 0)
        return result;
    for (uint8_t *at = bytes->data; range.size > 0;) {
        const int64_t size = deadline_has_passed(deadline_ns) ? -ETIME
                             : section->stored.encoding == ENCODING_PLAIN
                                 ? copy_from_file(section, range, at)
                                 : copy_from_span(section, range, at, deadline_ns);
        if (size < 0) {
            bytes->size = 0;
            return (int)size;
        }
        at += size;
        range = (struct extent){range.offset + (uint64_t)size, range.size - (uint64_t)size};
    }
    return 0;
}

int section_peek(struct section *section, uint64_t offset, size_t wanted, int64_t deadline_ns,
                 struct scanner *scanner)
{
    if (offset >= section->size)
        return section->error < 0 ? section->error : -EBADMSG;
    struct array *const window = &section->window;
    const uint64_t rest = section->size - offset;
    if (offset < section->window_offset ||
        offset - section->window_offset + MINIMUM(MAXIMUM(wanted, 1), rest) > window->size) {
        const struct extent range = {offset, MINIMUM(rest, SECTION_PEEK_MAX)};
        window->size = 0;
        const int result = section_load(section, range, deadline_ns, window);
        if (result < 0)
            return result;
        section->window_offset = offset;
    }
    const size_t skipped = offset - section->window_offset;
    *scanner =
        (struct scanner){(const uint8_t *)window->data + skipped, window->size - skipped, false};
    return 0;
}

int section_string(struct section *section, uint64_t offset, int64_t deadline_ns, char *text,
                   size_t size)
{
    struct scanner scanner;
    int result = section_peek(section, offset, MINIMUM(size, SHORT_STRING), deadline_ns, &scanner);
    if (result == 0 && !memchr(scanner.at, 0, scanner.left))
        result = section_peek(section, offset, size, deadline_ns, &scanner);
    if (result < 0)
        return result;
    const size_t length = strnlen((const char *)scanner.at, MINIMUM(scanner.left, size - 1));
    *(char *)mempcpy(text, scanner.at, length) = '\0';
    return 0;
}

int section_contribution(struct section *section, uint64_t offset, int64_t deadline_ns,
                         struct contribution *contribution)
{
    struct scanner scanner;
    const int result = section_peek(section, offset, RECORD_LENGTH_MAX, deadline_ns, &scanner);
    if (result < 0)
        return result;
    uint64_t length = scanner_unsigned(&scanner, 4);
    const uint8_t offset_size = length == UINT32_MAX ? 8 : 4;
    if (offset_size == 8)
        length = scanner_unsigned(&scanner, 8);
    const uint64_t start = offset + (offset_size == 8 ? RECORD_LENGTH_MAX : 4);
    if (scanner.failed || length == 0 || length > section->size - start)
        return -EBADMSG;
    *contribution = (struct contribution){{start, length}, start + length, offset_size};
    return 0;
}

void section_unload(struct section *section)
{
    drop_spans(section);
    array_free(&section->spans);
    array_free(&section->window);
}

void section_close(struct section *section)
{
    section_unload(section);
    decompressor_close(&section->decompressor);
}

void section_free(struct section *section)
{
    section_unload(section);
    decompressor_free(&section->decompressor);
}
