#include "collector/runtime/v8/positions.h"

enum { TABLE_BYTES_MAX = 4 << 20, CHUNK_BYTES = 4096 };

struct byte_reader {
    struct v8_heap *heap;
    uint64_t address; /* of what has yet to be fetched */
    size_t unfetched;
    size_t next;
    size_t size;
    bool has_failed;
    uint8_t bytes[CHUNK_BYTES];
};

static bool next_byte(struct byte_reader *table, uint8_t *byte)
{
    if (table->next == table->size) {
        table->next = 0;
        table->size = MINIMUM(table->unfetched, sizeof table->bytes);
        if (table->size == 0)
            return false;
        table->has_failed = !v8_read(table->heap, table->address, table->bytes, table->size);
        table->address += table->size;
        table->unfetched -= table->size;
    }
    *byte = table->bytes[table->next++];
    return !table->has_failed;
}

/* Seven bits to a byte, with the sign in the lowest. */
static bool next_number(struct byte_reader *table, int64_t *number)
{
    uint64_t bits = 0;
    uint8_t byte;
    for (unsigned shift = 0; shift < 64 && next_byte(table, &byte); shift += 7) {
        bits |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *number = (int64_t)(bits >> 1 ^ -(bits & 1));
            return true;
        }
    }
    return false;
}

/* The lowest bit says that it is a place in V8's own C++. Both numbers are kept one higher. */
static struct v8_position unpack(uint64_t packed)
{
    enum { POSITION_BITS = 30, INLINING_BITS = 16 };
    const int32_t position = (int32_t)(packed >> 1 & ((1U << POSITION_BITS) - 1));
    const int32_t inlining = (int32_t)(packed >> (1 + POSITION_BITS) & ((1U << INLINING_BITS) - 1));
    return (struct v8_position){packed & 1 ? -1 : position - 1, inlining - 1};
}

/* Each entry is two differences from the one before. The offset's is complemented unless the entry
 * begins a statement. */
struct v8_position v8_position_find(struct v8_heap *heap, uint64_t table, uint64_t offset)
{
    const uint64_t length = v8_field(heap, table, V8_ARRAY_LENGTH);
    if (!v8_is_integer(length) || (uint32_t)v8_integer(length) > TABLE_BYTES_MAX)
        return V8_NO_POSITION;
    struct byte_reader reader = {.heap = heap,
                                 .address = table - V8_POINTER_TAG + V8_ARRAY_START,
                                 .unfetched = (uint32_t)v8_integer(length)};
    uint64_t past_entry = 0, packed = 0; /* the first entry's difference is from -1 */
    int64_t offset_change, position_change;
    while (next_number(&reader, &offset_change) && next_number(&reader, &position_change)) {
        past_entry += (uint64_t)(offset_change < 0 ? ~offset_change : offset_change);
        if (past_entry > offset + 1)
            break;
        packed += (uint64_t)position_change;
    }
    return reader.has_failed ? V8_NO_POSITION : unpack(packed);
}

uint64_t v8_leave_inlined(struct v8_heap *heap, uint64_t deoptimization, uint64_t outermost,
                          struct v8_position *at)
{
    struct {
        uint64_t position;
        int32_t function; /* its index among the literals, or -1 for the outermost */
    } call;
    const struct v8_version *const version = &heap->layout.version;
    const uint64_t calls = v8_element(heap, deoptimization, version->deoptimization_inlining);
    const uint64_t offset = (uint64_t)at->inlining * sizeof call;
    if (offset >= (uint32_t)v8_integer(v8_field(heap, calls, V8_ARRAY_LENGTH)) ||
        !v8_read(heap, calls - V8_POINTER_TAG + V8_ARRAY_START + offset, &call, sizeof call))
        return 0;
    *at = unpack(call.position);
    if (call.function < 0)
        return outermost;
    return v8_element(heap, v8_element(heap, deoptimization, version->deoptimization_literals),
                      (uint64_t)call.function);
}
