/* Reads a code object's strings and line table. Runs in signal handlers as well as on the
 * gatherer: nothing here calls the C library, or needs much stack. */
#include "collector/runtime/cpython/cpython.h"

#include <errno.h>

enum { CHUNK_BYTES = 256, UTF8_BYTES_MAX = 4, VARINT_BITS = 6 };

/* The kinds of entry in a line table; see CPython's InternalDocs/code_objects.md. */
enum { LINE_ONE_FIRST = 10, LINE_NO_COLUMNS = 13, LINE_LONG = 14, LINE_NONE = 15 };

/* Bytes of Python's memory, in order. Past the end, or a failure, they are zero. */
struct stream {
    struct pprofd_trace *reader;
    uint64_t address;
    uint64_t left;
    size_t used;
    bool failed;
    uint8_t chunk[CHUNK_BYTES];
};

static void stream_open(struct stream *stream, struct pprofd_trace *reader, uint64_t address,
                        uint64_t size)
{
    stream->reader = reader;
    stream->address = address;
    stream->left = size;
    stream->used = CHUNK_BYTES;
    stream->failed = false;
}

static uint8_t stream_next(struct stream *stream)
{
    if (stream->left > 0 && stream->used == CHUNK_BYTES) {
        stream->failed = stream->reader->read(stream->reader, stream->address, stream->chunk,
                                              MINIMUM(stream->left, (uint64_t)CHUNK_BYTES)) < 0;
        stream->left = stream->failed ? 0 : stream->left;
        stream->address += CHUNK_BYTES;
        stream->used = 0;
    }
    if (stream->left == 0)
        return 0;
    stream->left--;
    return stream->chunk[stream->used++];
}

/* A file's name keeps a byte that was not UTF-8 as a lone surrogate. */
static char *put_utf8(char *to, uint32_t character)
{
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *to = (char)(character ? character : ' ');
        return to + 1;
    }
    const unsigned more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *to++ = (char)(0xff80U >> more | character >> 6 * more);
    for (unsigned i = more; i-- > 0;)
        *to++ = (char)(0x80 | (character >> 6 * i & 0x3f));
    return to;
}

int cpython_read_string(const struct cpython_layout *layout, struct pprofd_trace *reader,
                        uint64_t address, char *text, size_t size)
{
    uint64_t head[PYTHON_STRING_STATE / sizeof(uint64_t) + 1];
    address = cpython_object(layout, address);
    if (reader->read(reader, address, head, sizeof head) < 0)
        return -EFAULT;
    const uint32_t state = member_32(head, PYTHON_STRING_STATE) >> layout->string.state_shift;
    const unsigned width = state & PYTHON_STRING_KIND;
    uint64_t data = address + (state & PYTHON_STRING_ASCII && state & PYTHON_STRING_COMPACT
                                   ? layout->string.ascii_data
                                   : layout->string.compact_data);
    if ((width != 1 && width != 2 && width != 4) ||
        (!(state & PYTHON_STRING_COMPACT) && reader->read(reader, data, &data, sizeof data) < 0))
        return -EFAULT;
    struct stream stream;
    stream_open(&stream, reader, data, member_64(head, PYTHON_OBJECT_LENGTH) * width);
    char *to = text;
    while (stream.left > 0 && to + UTF8_BYTES_MAX < text + size) {
        uint32_t character = 0;
        for (unsigned i = 0; i < width; i++)
            character |= (uint32_t)stream_next(&stream) << 8 * i;
        to = put_utf8(to, character);
    }
    *to = '\0';
    return stream.failed ? -EFAULT : stream.left > 0;
}

/* Six bits a byte, lowest first, with the sign in the lowest bit of all. */
static int64_t next_signed_varint(struct stream *stream)
{
    uint64_t value = 0;
    uint8_t byte = 0x40;
    for (unsigned shift = 0; byte & 0x40 && shift < 32; shift += VARINT_BITS) {
        byte = stream_next(stream);
        value |= (uint64_t)(byte & 0x3f) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Only an entry's first byte has its top bit set. An instruction with no line of its own gets that
 * of the one before. */
int cpython_read_line(const struct cpython_layout *layout, struct pprofd_trace *reader,
                      const uint64_t *code, uint64_t index, size_t bytes_max)
{
    const uint64_t table = cpython_object(layout, member_64(code, PYTHON_CODE_LINES));
    uint64_t size, covered = 0;
    if (reader->read(reader, table + PYTHON_OBJECT_LENGTH, &size, sizeof size) < 0)
        return 0;
    struct stream stream;
    stream_open(&stream, reader, table + PYTHON_BYTES_DATA, MINIMUM(size, bytes_max));
    int64_t line = (int32_t)member_32(code, layout->code.first_line);
    while (stream.left > 0 && covered <= index) {
        const uint8_t byte = stream_next(&stream);
        if (!(byte & 0x80))
            continue;
        const unsigned kind = byte >> 3 & 15;
        if (kind == LINE_NO_COLUMNS || kind == LINE_LONG)
            line += next_signed_varint(&stream);
        else if (kind >= LINE_ONE_FIRST && kind != LINE_NONE)
            line += kind - LINE_ONE_FIRST;
        covered += (byte & 7U) + 1;
    }
    return covered > index && !stream.failed ? (int)line : 0;
}
