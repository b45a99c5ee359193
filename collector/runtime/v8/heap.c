#include "collector/runtime/v8/heap.h"

enum { CALL_COST_BYTES = 1024, MAP_TYPE = 12, CHUNK_UNITS = 4096, STRING_DEPTH_MAX = 64 };

/* The bits of a string's type. */
enum {
    FIRST_OTHER_TYPE = 0x80,
    FORM_MASK = 7,
    FORM_SEQUENTIAL = 0,
    FORM_JOINED = 1,
    FORM_EXTERNAL = 2,
    FORM_SLICED = 3,
    FORM_THIN = 5,
    ONE_BYTE = 8,
    EXTERNAL_WITHOUT_ADDRESS = 0x10,
};

enum { STRING_LENGTH = 12, STRING_FIRST = 16, STRING_SECOND = 24 };

bool v8_read(struct v8_heap *heap, uint64_t address, void *bytes, size_t size)
{
    if (heap->bytes_left <= 0)
        return false;
    heap->bytes_left -= (int64_t)size + CALL_COST_BYTES;
    return process_read(heap->space->memory, address, bytes, size) == size;
}

uint64_t v8_field(struct v8_heap *heap, uint64_t object, uint64_t offset)
{
    uint64_t word;
    return v8_is_pointer(object) &&
                   v8_read(heap, object - V8_POINTER_TAG + offset, &word, sizeof word)
               ? word
               : 0;
}

uint64_t v8_element(struct v8_heap *heap, uint64_t array, uint64_t index)
{
    if (index >= (uint32_t)v8_integer(v8_field(heap, array, V8_ARRAY_LENGTH)))
        return 0;
    return v8_field(heap, array, V8_ARRAY_START + index * V8_WORD) & ~(uint64_t)V8_WEAK_BIT;
}

/* The maps of these types are read-only, and never move. */
static bool has_fixed_map(const struct v8_layout *layout, uint16_t type)
{
    return type == layout->shared_type || type == layout->script_type ||
           type == layout->scope_type || type == layout->code_type ||
           (type != 0 && type == layout->instructions_type);
}

uint16_t v8_map_type(struct v8_heap *heap, uint64_t map)
{
    struct v8_known_map *const known = &heap->maps[hash_word(map) % COUNT_OF(heap->maps)];
    uint16_t type;
    if (!v8_is_pointer(map))
        return V8_NO_TYPE;
    if (known->map == map)
        return known->type;
    if (!v8_read(heap, map - V8_POINTER_TAG + MAP_TYPE, &type, sizeof type))
        return V8_NO_TYPE;
    if (has_fixed_map(&heap->layout, type))
        *known = (struct v8_known_map){map, type};
    return type;
}

uint16_t v8_type(struct v8_heap *heap, uint64_t object)
{
    return v8_map_type(heap, v8_field(heap, object, 0));
}

struct span {
    uint32_t start;
    uint32_t count;
};

/* Not inlined, so that the recursion below needs little stack. */
__attribute__((noinline)) static bool read_flat(struct v8_heap *heap, uint64_t address,
                                                bool is_one_byte, struct span span,
                                                struct v8_text_sink *sink)
{
    uint16_t units[CHUNK_UNITS];
    uint8_t bytes[CHUNK_UNITS];
    for (size_t done = 0; done < span.count; done += CHUNK_UNITS) {
        const size_t count = MINIMUM(span.count - done, (size_t)CHUNK_UNITS);
        const uint64_t first = span.start + done;
        if (is_one_byte ? !v8_read(heap, address + first, bytes, count)
                        : !v8_read(heap, address + 2 * first, units, 2 * count))
            return false;
        for (size_t i = 0; is_one_byte && i < count; i++)
            units[i] = bytes[i];
        sink->take(sink, units, count);
    }
    return true;
}

static uint32_t string_length(struct v8_heap *heap, uint64_t string)
{
    return (uint32_t)v8_field(heap, string, STRING_LENGTH);
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static bool read_span(struct v8_heap *heap, uint64_t string, struct span span,
                      struct v8_text_sink *sink, int depth)
{
    const uint16_t type = v8_type(heap, string);
    if (type >= FIRST_OTHER_TYPE || depth == STRING_DEPTH_MAX)
        return false;
    if (span.count == 0)
        return true;
    if ((type & FORM_MASK) == FORM_SEQUENTIAL)
        return read_flat(heap, string - V8_POINTER_TAG + STRING_FIRST, type & ONE_BYTE, span, sink);
    const uint64_t first = v8_field(heap, string, STRING_FIRST);
    const uint64_t second = v8_field(heap, string, STRING_SECOND);
    switch (type & FORM_MASK) {
    case FORM_EXTERNAL:
        return !(type & EXTERNAL_WITHOUT_ADDRESS) &&
               read_flat(heap, second, type & ONE_BYTE, span, sink);
    case FORM_THIN:
        return read_span(heap, first, span, sink, depth + 1);
    case FORM_SLICED:
        span.start += (uint32_t)v8_integer(second);
        return read_span(heap, first, span, sink, depth + 1);
    case FORM_JOINED: {
        const uint32_t middle = string_length(heap, first);
        const uint32_t skipped = MINIMUM(span.start, middle);
        const struct span left = {skipped, MINIMUM(span.count, middle - skipped)};
        const struct span right = {span.start - skipped, span.count - left.count};
        return read_span(heap, first, left, sink, depth + 1) &&
               read_span(heap, second, right, sink, depth + 1);
    }
    default:
        return false;
    }
}

bool v8_read_units(struct v8_heap *heap, uint64_t string, uint32_t limit, struct v8_text_sink *sink)
{
    const uint32_t length = string_length(heap, string);
    return read_span(heap, string, (struct span){0, MINIMUM(length, limit)}, sink, 0);
}

struct utf8_sink {
    struct v8_text_sink sink;
    char *next;
    size_t room;
    uint16_t high_surrogate; /* that waits for its other half, or 0 */
};

static void put_character(struct utf8_sink *text, uint32_t character)
{
    static const uint8_t first_bits[] = {0, 0, 0xc0, 0xe0, 0xf0};
    const size_t size = character < 0x80 ? 1 : character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
    if (size > text->room) {
        text->room = 0;
        return;
    }
    for (size_t i = size - 1; i > 0; i--, character >>= 6)
        text->next[i] = (char)(0x80 | (character & 0x3f));
    text->next[0] = (char)(first_bits[size] | character);
    text->next += size;
    text->room -= size;
}

static void take_as_utf8(struct v8_text_sink *sink, const uint16_t *units, size_t count)
{
    enum { HIGH = 0xd800, LOW = 0xdc00, HALF_MASK = 0x3ff, REPLACEMENT = 0xfffd };
    struct utf8_sink *const text = (struct utf8_sink *)sink;
    for (size_t i = 0; i < count; i++) {
        const uint32_t unit = units[i], half = unit & ~(uint32_t)HALF_MASK;
        const uint32_t high = text->high_surrogate;
        text->high_surrogate = half == HIGH ? units[i] : 0;
        if (high && half != LOW)
            put_character(text, REPLACEMENT);
        if (high && half == LOW)
            put_character(text, 0x10000 + ((high & HALF_MASK) << 10 | (unit & HALF_MASK)));
        else if (half != HIGH)
            put_character(text, half == LOW || unit == 0 ? REPLACEMENT : unit);
    }
}

bool v8_read_string(struct v8_heap *heap, uint64_t string, char *text, size_t size)
{
    struct utf8_sink sink = {{take_as_utf8}, text, size - 1, 0};
    const bool is_read = v8_read_units(heap, string, (uint32_t)size, &sink.sink);
    *(is_read ? sink.next : text) = '\0';
    return is_read;
}
