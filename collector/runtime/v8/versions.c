#include "collector/runtime/v8/versions.h"

#include "collector/runtime/v8/frames.h"

/* The members are in the order of struct v8_version. */
static const struct v8_version versions[] = {
    {10, 2, 128, 16, 24, 0, 48, 40, 32, 2, 6, 7}, /* Node.js 18 */
    {11, 3, 16, 16, 24, 40, 48, 56, 32, 2, 6, 7}, /* 20 */
    {12, 4, 32, 8, 16, 40, 48, 52, 24, 2, 6, 7},  /* 22 */
    {13, 6, 32, 8, 16, 40, 52, 56, 24, 3, 7, 8},  /* 24 */
};

static int32_t read_int(struct process_memory memory, uint64_t address)
{
    int32_t value = 0;
    if (address)
        process_read(memory, address, &value, sizeof value);
    return value;
}

const struct v8_version *v8_identify(struct process_memory memory,
                                     const uint64_t symbols[V8_SYMBOLS], struct v8_load *load)
{
    *load = (struct v8_load){
        .major = read_int(memory, symbols[V8_MAJOR]),
        .minor = read_int(memory, symbols[V8_MINOR]),
        .function_shared = (uint8_t)read_int(memory, symbols[V8_FUNCTION_SHARED]),
        .shared_flags = (uint8_t)read_int(memory, symbols[V8_SHARED_FLAGS]),
    };
    if (!load->function_shared || !load->shared_flags ||
        read_int(memory, symbols[V8_TAGGED_SIZE]) != V8_WORD)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (versions[i].major == load->major && versions[i].minor == load->minor)
            return &versions[i];
    return NULL;
}
