/* Appends bytes, figures and cleaned names to an answer. */
#include "proto/output.h"

#include "collector/base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS, GZIP_MEMORY_LEVEL = 7 };

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

void *output_extend(struct output *output, size_t size)
{
    if (output->error == 0 && size > OUTPUT_BYTES_MAX - output->bytes.size)
        output->error = -EFBIG;
    if (output->error < 0)
        return NULL;
    void *const room = buffer_extend(&output->bytes, size);
    if (!room)
        output->error = -ENOMEM;
    return room;
}

void output_bytes(struct output *output, const void *bytes, size_t size)
{
    void *const room = size > 0 ? output_extend(output, size) : NULL;
    if (room)
        memcpy(room, bytes, size);
}

void output_string(struct output *output, const char *string)
{
    output_bytes(output, string, strlen(string));
}

void output_format(struct output *output, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *const room = output_extend(output, size);
    if (!room)
        return;
    va_start(arguments, format);
    (void)vsnprintf(room, size, format, arguments);
    va_end(arguments);
    output->bytes.size--;
}

void output_seconds(struct output *output, uint64_t ns, int decimals)
{
    uint64_t fraction = ns % SECOND_NS;
    for (int digits = 9; digits > decimals; digits--)
        fraction /= 10;
    output_format(output, "%" PRIu64 ".%0*" PRIu64, ns / SECOND_NS, decimals, fraction);
}

/* The length of the well-formed character at `text`, or 0. The C library's decoders follow the
 * host's locale. */
static size_t decode_character(const uint8_t *text, size_t size, uint32_t *character)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    *character = text[0];
    if (text[0] < 0x80)
        return 1;
    const size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || text[0] > 0xf4 || length > size)
        return 0;
    uint32_t value = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (text[i] & 0x3f);
    }
    *character = value;
    const bool surrogate = value >= 0xd800 && value <= 0xdfff;
    return value < smallest[length] || value > 0x10ffff || surrogate ? 0 : length;
}

/* Null if the character may stay. */
static const char *substitute(uint32_t character, enum text_place place)
{
    if (place == TEXT_STRING)
        return NULL;
    const bool control = character < ' ' || (character >= 0x7f && character < 0xa0);
    const bool line_separator = character == 0x2028 || character == 0x2029;
    if (control || line_separator)
        return " ";
    return character == ';' && place == TEXT_FRAME ? ":" : NULL;
}

void output_text(struct output *output, const char *text, size_t size, enum text_place place)
{
    size_t written = 0;
    for (size_t i = 0; i < size;) {
        uint32_t character;
        const size_t length = decode_character((const uint8_t *)text + i, size - i, &character);
        const char *const instead = length ? substitute(character, place) : REPLACEMENT_CHARACTER;
        const size_t next = i + MAXIMUM(length, 1);
        if (instead) {
            output_bytes(output, text + written, i - written);
            output_string(output, instead);
            written = next;
        }
        i = next;
    }
    output_bytes(output, text + written, size - written);
}

void output_name(struct output *output, const char *name, enum text_place place)
{
    output_text(output, name, strlen(name), place);
}

const char *output_as_utf8(struct output *scratch, const char *text, size_t size)
{
    scratch->bytes.size = 0;
    output_text(scratch, text, size, TEXT_STRING);
    output_bytes(scratch, "", 1);
    return scratch->error == 0 ? scratch->bytes.data : "";
}

int output_compress(struct output *output)
{
    z_stream stream = {.next_in = output->bytes.data, .avail_in = (uInt)output->bytes.size};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return -ENOMEM;
    struct output packed = {0};
    int status = Z_OK;
    while (status == Z_OK) {
        stream.avail_out = (uInt)(16 * KIB);
        stream.next_out = output_extend(&packed, stream.avail_out);
        status = deflate(&stream, Z_FINISH);
    }
    packed.bytes.size = stream.total_out;
    deflateEnd(&stream);
    output_free(output);
    *output = packed;
    return status == Z_STREAM_END ? 0 : -ENOMEM;
}

void output_free(struct output *output)
{
    buffer_free(&output->bytes);
    output->error = 0;
}
