/* Reads a Python frame's function, file and line, on the collector, while Python runs on. */
#include "collector/runtime/cpython_private.h"

#include "collector/base/proc.h"

#include <errno.h>
#include <string.h>

enum { CHARACTERS_MAX = 512, LINE_TABLE_BYTES_MAX = 16 << 20, UTF8_BYTES_MAX = 4 };

/* The kinds of entry in a line table; see CPython's InternalDocs/code_objects.md. */
enum { LINE_ONE_FIRST = 10, LINE_NO_COLUMNS = 13, LINE_LONG = 14, LINE_NONE = 15 };

static int read_memory(struct pprofd_trace *reader, uintptr_t address, void *bytes, size_t size)
{
    return process_read(reader->tid, address, bytes, size) == size ? 0 : -EFAULT;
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

static bool read_string(const struct cpython_layout *layout, struct pprofd_trace *reader,
                        uint64_t address, char *text, size_t size)
{
    uint64_t head[PYTHON_STRING_STATE / sizeof(uint64_t) + 1];
    if (read_memory(reader, address, head, sizeof head) < 0)
        return false;
    const uint32_t state = number_at(head, PYTHON_STRING_STATE);
    const size_t width = state >> PYTHON_STRING_KIND_SHIFT & 7;
    const size_t length = MINIMUM(word_at(head, PYTHON_OBJECT_LENGTH), (uint64_t)CHARACTERS_MAX);
    uint64_t data = address + (state & PYTHON_STRING_ASCII && state & PYTHON_STRING_COMPACT
                                   ? layout->string.ascii_data
                                   : layout->string.compact_data);
    uint8_t characters[CHARACTERS_MAX * sizeof(uint32_t)];
    if ((width != 1 && width != 2 && width != 4) ||
        (!(state & PYTHON_STRING_COMPACT) && read_memory(reader, data, &data, sizeof data) < 0) ||
        read_memory(reader, data, characters, length * width) < 0)
        return false;
    char *to = text;
    for (size_t i = 0; i < length && to + UTF8_BYTES_MAX < text + size; i++) {
        uint32_t character = 0;
        memcpy(&character, characters + i * width, width);
        to = put_utf8(to, character);
    }
    *to = '\0';
    return true;
}

/* Six bits a byte, lowest first, with the sign in the lowest bit of all. */
static int64_t signed_varint(const uint8_t *next, const uint8_t *limit)
{
    uint64_t value = 0;
    for (unsigned shift = 0; next < limit && shift < 32; shift += 6) {
        value |= (uint64_t)(*next & 0x3f) << shift;
        if (!(*next++ & 0x40))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* Only an entry's first byte has its top bit set. An instruction with no line of its own gets that
 * of the one before. */
static int find_line(const struct buffer *table, int64_t line, uint64_t index)
{
    const uint8_t *const limit = (const uint8_t *)table->data + table->size;
    uint64_t covered = 0;
    for (const uint8_t *next = table->data; next < limit && covered <= index; next++) {
        if (!(*next & 0x80))
            continue;
        const unsigned kind = *next >> 3 & 15;
        if (kind == LINE_NO_COLUMNS || kind == LINE_LONG)
            line += signed_varint(next + 1, limit);
        else if (kind >= LINE_ONE_FIRST && kind != LINE_NONE)
            line += kind - LINE_ONE_FIRST;
        covered += (*next & 7U) + 1;
    }
    return (int)line;
}

static bool read_line(const struct cpython_layout *layout, struct pprofd_trace *reader,
                      const struct cpython_code *code, uint64_t index, int *line)
{
    static struct buffer table;
    const uint64_t address = word_at(code->words, PYTHON_CODE_LINES);
    uint64_t size;
    table.size = 0;
    if (read_memory(reader, address + PYTHON_OBJECT_LENGTH, &size, sizeof size) < 0 ||
        size > LINE_TABLE_BYTES_MAX || !buffer_extend(&table, size) ||
        read_memory(reader, address + PYTHON_BYTES_DATA, table.data, size) < 0)
        return false;
    *line = find_line(&table, (int32_t)number_at(code->words, layout->code.first_line), index);
    return true;
}

static bool read_same_code(const struct cpython *python, struct pprofd_trace *reader,
                           const struct pprofd_frame *frame, struct cpython_code *code)
{
    return cpython_read_code(python, reader, frame->id, code) &&
           (code->fingerprint ^ frame->detail) >> PYTHON_INDEX_BITS == 0;
}

/* A code object keeps its strings alive, so they were whole if it is there before and after. */
int cpython_describe(void *context, const struct pprofd_frame *frame,
                     struct pprofd_frame_info *info)
{
    (void)context;
    const struct cpython *const python =
        atomic_load_explicit(&cpython_current, memory_order_acquire);
    struct pprofd_trace reader = {.tid = gettid(), .read = read_memory};
    struct cpython_code code;
    const bool described =
        python && read_same_code(python, &reader, frame, &code) &&
        read_string(python->layout, &reader, word_at(code.words, PYTHON_CODE_QUALIFIED_NAME),
                    info->name, sizeof info->name) &&
        read_string(python->layout, &reader, word_at(code.words, PYTHON_CODE_FILE), info->file,
                    sizeof info->file) &&
        read_line(python->layout, &reader, &code, frame->detail % (1U << PYTHON_INDEX_BITS),
                  &info->line) &&
        read_same_code(python, &reader, frame, &code);
    return described ? 0 : -ESTALE;
}
