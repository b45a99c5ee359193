/* Reads little-endian values from bytes that may be corrupt. Past the end it gives zeros and
 * sets `failed`, so a caller checks once, after a run of reads. */
#pragma once

#include "collector/base/common.h"

#include <string.h>

/* Assemblers may pad a number, but never beyond this. */
enum { LEB128_BITS_MAX = 128 };

struct scanner {
    const uint8_t *at;
    size_t left;
    bool failed;
};

/* Returns the bytes passed over, or null. */
static inline const uint8_t *scanner_skip(struct scanner *scanner, uint64_t size)
{
    if (size > scanner->left || scanner->failed) {
        *scanner = (struct scanner){.at = scanner->at, .failed = true};
        return NULL;
    }
    scanner->at += size;
    scanner->left -= size;
    return scanner->at - size;
}

static inline uint64_t scanner_unsigned(struct scanner *scanner, uint64_t size)
{
    uint64_t value = 0;
    const uint8_t *const bytes = scanner_skip(scanner, size);
    for (uint64_t i = 0; bytes && size <= sizeof(value) && i < size; i++)
        value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

static inline uint64_t scanner_leb128(struct scanner *scanner, bool is_signed)
{
    uint64_t value = 0, byte, shift = 0;
    do {
        byte = scanner_unsigned(scanner, 1);
        if (shift < 64)
            value |= (byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < LEB128_BITS_MAX);
    if (byte & 0x80)
        scanner_skip(scanner, UINT64_MAX);
    return is_signed && shift < 64 && (byte & 0x40) ? value | UINT64_MAX << shift : value;
}

/* Empty on failure. */
static inline const char *scanner_string(struct scanner *scanner)
{
    const size_t length = scanner->left ? strnlen((const char *)scanner->at, scanner->left) : 0;
    const char *const text = (const char *)scanner_skip(scanner, length + 1);
    return text ? text : "";
}
