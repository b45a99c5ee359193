/* Reads little-endian values from bytes that may be corrupt. Past the end it gives zeros and
 * sets `failed`, so a caller checks once, after a run of reads. */
#pragma once

#include "collector/base/common.h"

#include <string.h>

/* Assemblers may pad a number, but never beyond this. */
enum { LEB128_BITS_MAX = 128 };

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

/* Returns the bytes passed over, or null. */
static inline const uint8_t *cursor_skip(struct cursor *cursor, uint64_t size)
{
    if (size > cursor->left || cursor->failed) {
        *cursor = (struct cursor){.at = cursor->at, .failed = true};
        return NULL;
    }
    cursor->at += size;
    cursor->left -= size;
    return cursor->at - size;
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, uint64_t size)
{
    uint64_t value = 0;
    const uint8_t *const bytes = cursor_skip(cursor, size);
    for (uint64_t i = 0; bytes && size <= sizeof(value) && i < size; i++)
        value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint64_t value = 0, byte, shift = 0;
    do {
        byte = cursor_unsigned(cursor, 1);
        if (shift < 64)
            value |= (byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < LEB128_BITS_MAX);
    if (byte & 0x80)
        cursor_skip(cursor, UINT64_MAX);
    return is_signed && shift < 64 && (byte & 0x40) ? value | UINT64_MAX << shift : value;
}

/* Empty on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
    const size_t length = cursor->left ? strnlen((const char *)cursor->at, cursor->left) : 0;
    const char *const text = (const char *)cursor_skip(cursor, length + 1);
    return text ? text : "";
}
