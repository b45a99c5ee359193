/* The compressed streams in which HotSpot keeps scopes and line numbers. */
#pragma once

#include "collector/runtime/hotspot/vm.h"

struct stream {
    const uint8_t *next;
    const uint8_t *end;
    uint8_t bias; /* added to each byte of a number: from 20 on, none is zero */
    bool ran_out;
};

static inline struct stream stream_open(const struct vm *vm, const void *bytes, size_t size)
{
    return (struct stream){bytes, (const uint8_t *)bytes + size, .bias = vm->version >= 20};
}

static inline uint8_t stream_byte(struct stream *stream)
{
    stream->ran_out |= stream->next == stream->end;
    return stream->ran_out ? 0 : *stream->next++;
}

/* Pack200's UNSIGNED5: up to five bytes, each worth 64 times the last, ended by a low one. */
static inline uint32_t stream_number(struct stream *stream)
{
    enum { BYTES_MAX = 5, SHIFT = 6, FIRST_HIGH_BYTE = 192 };
    uint32_t sum = 0;
    for (int i = 0; i < BYTES_MAX; i++) {
        const uint8_t byte = stream_byte(stream);
        sum += ((uint32_t)byte - stream->bias) << SHIFT * i;
        if (byte < FIRST_HIGH_BYTE)
            break;
    }
    return sum;
}

/* In two's complement. The stream has the sign in the lowest bit. */
static inline uint32_t stream_signed_number(struct stream *stream)
{
    const uint32_t number = stream_number(stream);
    return number >> 1 ^ -(number & 1);
}
