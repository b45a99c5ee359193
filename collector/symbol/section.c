#include "collector/symbol/section.h"

#include "collector/base/clock.h"
#include "collector/symbol/demangle.h"
#include "collector/symbol/pool.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <zlib.h>
#include <zstd.h>

#define SECTION_BYTES_MAX (16384 * MIB)
#define LOAD_BYTES_MAX (1024 * MIB)

enum {
    PLAIN_PIECE_BYTES = 16 * 1024,
    PLAIN_RUN_PIECES = 256, /* read in one call, between looks at the clock */
    SPAN_BYTES_MIN = 256 * 1024,
    SPANS_MAX = 64,
    KEEP_PASSED_SPANS_BELOW = 16 << 20,
    INPUT_BYTES = 32 * 1024,
    ZLIB_HEADER_BYTES = 2,
    ZLIB_WINDOW_BYTES = 32 * 1024,
    COMPRESSED_BY_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which older headers lack */
    RECORD_LENGTH_MAX = 12,
};

/* The last boundary between deflate blocks at or before the start of a span. */
struct restart_point {
    uint64_t input;
    uint64_t output;
    unsigned spare_bits; /* of the byte before `input` */
    unsigned window_size;
    uint8_t window[ZLIB_WINDOW_BYTES];
};

struct section section_plain(const struct image *image, struct extent extent)
{
    if (extent.offset > image->size || extent.size > image->size - extent.offset)
        return (struct section){0};
    return (struct section){.image = image, .stored = extent, .size = extent.size};
}

static struct section compressed(struct section section, size_t header_size,
                                 enum section_encoding encoding, uint64_t size)
{
    if (section.size <= header_size || (encoding == SECTION_ZSTD && size > LOAD_BYTES_MAX))
        return (struct section){0};
    section.stored.offset += header_size;
    section.stored.size -= header_size;
    section.encoding = encoding;
    section.size = size;
    return section;
}

struct section section_debug(const struct image *image, const char *suffix)
{
    char name[32];
    snprintf(name, sizeof(name), ".debug_%s", suffix);
    const Elf64_Shdr *header = image_section(image, name);
    if (header) {
        const struct section section = section_plain(image, section_extent(header));
        if (!(header->sh_flags & SHF_COMPRESSED))
            return section;
        Elf64_Chdr how;
        if (image_read(image, header->sh_offset, &how, sizeof(how)) < 0 ||
            (how.ch_type != ELFCOMPRESS_ZLIB && how.ch_type != COMPRESSED_BY_ZSTD))
            return (struct section){0};
        return compressed(section, sizeof(how),
                          how.ch_type == ELFCOMPRESS_ZLIB ? SECTION_ZLIB : SECTION_ZSTD,
                          how.ch_size);
    }
    snprintf(name, sizeof(name), ".zdebug_%s", suffix);
    header = image_section(image, name);
    const size_t magic_size = strlen("ZLIB");
    uint64_t size;
    if (!header || image_read(image, header->sh_offset + magic_size, &size, sizeof(size)) < 0)
        return (struct section){0};
    return compressed(section_plain(image, section_extent(header)), magic_size + sizeof(size),
                      SECTION_ZLIB, be64toh(size));
}

static uint64_t piece_size(const struct section *section)
{
    if (section->encoding == SECTION_PLAIN)
        return PLAIN_PIECE_BYTES;
    if (section->encoding == SECTION_ZSTD)
        return section->size;
    return whole_pages(MAXIMUM(section->size / SPANS_MAX, SPAN_BYTES_MIN));
}

/* The mapping holds the contents, zeros that end any string, and a flag for each piece. */
static bool *loaded_flags(const struct section *section)
{
    return (bool *)section->data + section->size + sizeof(uint64_t);
}

static size_t mapping_size(const struct section *section)
{
    return section->size + sizeof(uint64_t) + section->size / piece_size(section) + 1;
}

static uint64_t piece_end(const struct section *section, uint64_t piece)
{
    return MINIMUM((piece + 1) * piece_size(section), section->size);
}

static void mark_loaded(struct section *section, uint64_t piece)
{
    loaded_flags(section)[piece] = true;
    section->loaded_bytes += piece_end(section, piece) - piece * piece_size(section);
}

static int load_plain(struct section *section, uint64_t first, uint64_t last)
{
    uint64_t piece = first;
    while (piece < last && piece - first < PLAIN_RUN_PIECES && !loaded_flags(section)[piece + 1])
        piece++;
    const uint64_t start = first * PLAIN_PIECE_BYTES;
    const int result = image_read(section->image, section->stored.offset + start,
                                  section->data + start, piece_end(section, piece) - start);
    while (result == 0 && first <= piece)
        mark_loaded(section, first++);
    return result;
}

static int load_zstd(struct section *section)
{
    if (section->stored.size > LOAD_BYTES_MAX)
        return -E2BIG;
    void *const input = pages_allocate(section->stored.size);
    if (!input)
        return -ENOMEM;
    int result = image_read(section->image, section->stored.offset, input, section->stored.size);
    if (result == 0 &&
        ZSTD_decompress(section->data, section->size, input, section->stored.size) != section->size)
        result = -EBADMSG;
    pages_free(input, section->stored.size);
    if (result == 0)
        mark_loaded(section, 0);
    return result;
}

struct inflater {
    z_stream stream;
    uint64_t input; /* of the next read */
    uint64_t output;
    uint8_t bytes[INPUT_BYTES];
};

static int inflater_start(struct inflater *inflater, const struct section *section,
                          const struct restart_point *point)
{
    inflater->stream = (z_stream){0};
    inflater->input = point ? point->input : ZLIB_HEADER_BYTES;
    inflater->output = point ? point->output : 0;
    uint8_t byte;
    if (image_read(section->image, section->stored.offset + inflater->input - 1, &byte, 1) < 0)
        return -EBADMSG;
    if (inflateInit2(&inflater->stream, -MAX_WBITS) != Z_OK)
        return -ENOMEM;
    if (point && point->spare_bits)
        inflatePrime(&inflater->stream, (int)point->spare_bits, byte >> (8 - point->spare_bits));
    if (point && inflateSetDictionary(&inflater->stream, point->window, point->window_size) != Z_OK)
        return -ENOMEM;
    return 0;
}

static void note_boundary(struct inflater *inflater, struct restart_point *point)
{
    point->input = inflater->input - inflater->stream.avail_in;
    point->output = inflater->output;
    point->spare_bits = inflater->stream.data_type & 7;
    inflateGetDictionary(&inflater->stream, point->window, &point->window_size);
}

/* Inflates in place up to `end`, leaving the last boundary passed in `next`, if that is given. */
static int inflate_until(struct inflater *inflater, const struct section *section, uint64_t end,
                         struct restart_point *next)
{
    const int at_boundary = 128, in_last_block = 64;
    z_stream *const stream = &inflater->stream;
    while (inflater->output < end) {
        if (stream->avail_in == 0 && inflater->input < section->stored.size) {
            const size_t size = MINIMUM(section->stored.size - inflater->input, INPUT_BYTES);
            if (image_read(section->image, section->stored.offset + inflater->input,
                           inflater->bytes, size) < 0)
                return -EBADMSG;
            stream->next_in = inflater->bytes;
            stream->avail_in = (uInt)size;
            inflater->input += size;
        }
        stream->next_out = section->data + inflater->output;
        stream->avail_out = (uInt)MINIMUM(end - inflater->output, LOAD_BYTES_MAX);
        const int status = inflate(stream, Z_BLOCK);
        inflater->output = (uint64_t)(stream->next_out - section->data);
        if (status != Z_OK && !(status == Z_STREAM_END && inflater->output == end))
            return status == Z_MEM_ERROR ? -ENOMEM : -EBADMSG;
        if (next && (stream->data_type & (at_boundary | in_last_block)) == at_boundary)
            note_boundary(inflater, next);
    }
    return 0;
}

/* Point N serves span N + 1, and is made by the first pass over span N. */
static int inflate_span(struct section *section, uint64_t span)
{
    struct buffer *const points = &section->restart_points;
    const uint64_t end = piece_end(section, span);
    struct restart_point *next = NULL;
    if (span == BUFFER_COUNT(points, struct restart_point) && end < section->size) {
        next = buffer_extend(points, sizeof(*next));
        if (!next)
            return -ENOMEM;
        next->input = ZLIB_HEADER_BYTES;
        if (span > 0)
            *next = next[-1];
    }
    const struct restart_point *const known = points->data;
    struct inflater inflater;
    int result = inflater_start(&inflater, section, span > 0 ? &known[span - 1] : NULL);
    if (result == 0)
        result = inflate_until(&inflater, section, end, next);
    inflateEnd(&inflater.stream);
    if (result < 0 && next)
        points->size -= sizeof(*next);
    return result;
}

/* Loads the span, or else takes one step towards it. */
static int load_zlib(struct section *section, uint64_t wanted)
{
    const uint64_t span =
        MINIMUM(wanted, BUFFER_COUNT(&section->restart_points, struct restart_point));
    const int result = inflate_span(section, span);
    if (result < 0)
        return result;
    if (span == wanted || section->size < KEEP_PASSED_SPANS_BELOW) {
        mark_loaded(section, span);
        return 0;
    }
    /* Inflating starts a little before the span, so the one before it was written to as well. */
    for (uint64_t i = span - (span > 0); i <= span; i++)
        if (!loaded_flags(section)[i])
            pages_discard(section->data + i * piece_size(section), piece_size(section));
    return 0;
}

int section_reserve(struct section *section)
{
    if (section->size == 0 || section->size > SECTION_BYTES_MAX)
        return -EBADMSG;
    if (!section->data)
        section->data = pages_allocate(mapping_size(section));
    return section->data ? 0 : -ENOMEM;
}

int section_load(struct section *section, uint64_t offset, uint64_t size, int64_t deadline_ns)
{
    if (offset >= section->size)
        return -EBADMSG;
    size = MINIMUM(MAXIMUM(size, 1), section->size - offset);
    const int reserved = size > LOAD_BYTES_MAX ? -E2BIG : section_reserve(section);
    if (reserved < 0)
        return reserved;
    const uint64_t piece_bytes = piece_size(section), last = (offset + size - 1) / piece_bytes;
    for (uint64_t piece = offset / piece_bytes; piece <= last; piece++) {
        while (!loaded_flags(section)[piece]) {
            if (monotonic_ns() >= deadline_ns)
                return -ETIME;
            const int result = section->encoding == SECTION_PLAIN ? load_plain(section, piece, last)
                               : section->encoding == SECTION_ZLIB ? load_zlib(section, piece)
                                                                   : load_zstd(section);
            if (result < 0)
                return result;
        }
    }
    return 0;
}

int section_string(struct section *section, uint64_t offset, int64_t deadline_ns, const char **text)
{
    const int result = section_load(section, offset, SYMBOL_NAME_MAX, deadline_ns);
    if (result == 0)
        *text = (const char *)section->data + offset;
    return result;
}

int section_record(struct section *section, uint64_t offset, uint64_t wanted, int64_t deadline_ns,
                   struct record *record)
{
    int result = section_load(section, offset, RECORD_LENGTH_MAX, deadline_ns);
    if (result < 0)
        return result;
    struct cursor cursor = {.at = section->data + offset, .left = section->size - offset};
    uint64_t length = cursor_unsigned(&cursor, 4);
    const unsigned offset_size = length == UINT32_MAX ? 8 : 4;
    if (offset_size == 8)
        length = cursor_unsigned(&cursor, 8);
    if (cursor.failed || length == 0 || length > cursor.left)
        return -EBADMSG;
    const uint64_t start = section->size - cursor.left;
    cursor.left = MINIMUM(length, wanted);
    result = section_load(section, start, cursor.left, deadline_ns);
    if (result == 0)
        *record = (struct record){cursor, start + length, offset_size};
    return result;
}

void section_unload(struct section *section)
{
    if (section->data)
        pages_free(section->data, mapping_size(section));
    section->data = NULL;
    section->loaded_bytes = 0;
}

void section_free(struct section *section)
{
    section_unload(section);
    buffer_free(&section->restart_points);
}

size_t section_bytes(const struct section *section)
{
    return section->loaded_bytes + whole_pages(section->restart_points.size);
}
