/* A fuzzer's input as the code at START, with zeros after it. */
#pragma once

#include "collector/base/common.h"

#include <string.h>

enum { START = 0x400000 };

struct input {
    const uint8_t *data;
    size_t size;
};

static bool read_input(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct input *const input = context;
    if (address - START >= input->size)
        return false;
    memset(bytes, 0, size);
    memcpy(bytes, input->data + (address - START), MINIMUM(size, input->size - (address - START)));
    return true;
}
