#include "collector/symbol/mini_debug_info.h"

#include <errno.h>
#include <lzma.h>

enum { MINI_BYTES_MAX = 128 << 20, STEP_BYTES = 64 << 10 };

static int decompress(const struct array *input, struct array *output)
{
    CLEANUP(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    const uint64_t memory_limit = MINIMUM(budget_room(output->budget) / 2 + 1, MINI_BYTES_MAX);
    lzma_ret status = lzma_stream_decoder(&stream, memory_limit, 0);
    stream.next_in = input->data;
    stream.avail_in = input->size;
    while (status == LZMA_OK) {
        if (stream.total_out >= MINI_BYTES_MAX)
            return -E2BIG;
        if (array_resize(output, stream.total_out + STEP_BYTES) < 0)
            return -ENOMEM;
        stream.next_out = (uint8_t *)output->data + stream.total_out;
        stream.avail_out = STEP_BYTES;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    output->size = stream.total_out;
    array_trim(output);
    if (status == LZMA_MEMLIMIT_ERROR)
        return lzma_memusage(&stream) > MINI_BYTES_MAX ? -E2BIG : -ENOMEM;
    return status == LZMA_STREAM_END ? 0 : status == LZMA_MEM_ERROR ? -ENOMEM : -EBADMSG;
}

int mini_debug_info_open(struct image *mini, const struct image *image, struct budget *budget)
{
    const Elf64_Shdr *const section = image_section(image, ".gnu_debugdata");
    if (!section)
        return -ENOENT;
    CLEANUP(array_free) struct array input = {.budget = budget};
    CLEANUP(array_free) struct array output = {.budget = budget};
    int result =
        section->sh_size > MINI_BYTES_MAX ? -E2BIG : array_resize(&input, section->sh_size);
    if (result == 0)
        result = image_read(image, section->sh_offset, input.data, input.size);
    if (result == 0)
        result = decompress(&input, &output);
    return result < 0 ? result : image_open_memory(mini, &output);
}
