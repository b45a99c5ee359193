#include "collector/unwind/kept_code.h"

#include <string.h>

enum { BLOCK_BYTES = 4096, BLOCKS_MAX = 64, BLOCKS_AROUND = 8, COMPARED_BYTES = 256 };

struct block {
    uint64_t address; /* 0 if it holds nothing */
    uint8_t bytes[BLOCK_BYTES];
};

static struct block *find_block(const struct kept_code *kept, uint64_t address)
{
    struct block *const blocks = kept->blocks.data;
    for (size_t i = 0; address >= BLOCK_BYTES && i < BUFFER_COUNT(&kept->blocks, struct block); i++)
        if (blocks[i].address == address / BLOCK_BYTES * BLOCK_BYTES)
            return &blocks[i];
    return NULL;
}

static void copy_block(struct kept_code *kept, struct process_memory memory, uint64_t address)
{
    struct block *block = find_block(kept, address);
    if (!block && BUFFER_COUNT(&kept->blocks, struct block) == BLOCKS_MAX)
        block = (struct block *)kept->blocks.data + kept->replaced++ % BLOCKS_MAX;
    if (!block)
        block = buffer_extend(&kept->blocks, sizeof *block);
    if (block)
        block->address =
            process_read(memory, address, block->bytes, BLOCK_BYTES) == BLOCK_BYTES ? address : 0;
}

bool kept_code_is_current(const struct kept_code *kept, struct process_memory memory,
                          uint64_t address)
{
    uint8_t now[COMPARED_BYTES], before[COMPARED_BYTES];
    const uint64_t compared = address / COMPARED_BYTES * COMPARED_BYTES;
    return kept_code_read(kept, compared, before, sizeof before) &&
           process_read(memory, compared, now, sizeof now) == sizeof now &&
           memcmp(now, before, sizeof now) == 0;
}

void kept_code_update(struct kept_code *kept, struct process_memory memory, uint64_t address,
                      uint64_t start, uint64_t limit)
{
    const uint64_t own = address / BLOCK_BYTES * BLOCK_BYTES;
    const uint64_t reach = (uint64_t)BLOCKS_AROUND * BLOCK_BYTES;
    for (uint64_t at = own - MINIMUM(own, reach); at <= own + reach; at += BLOCK_BYTES)
        if (at >= start && at < limit)
            copy_block(kept, memory, at);
}

bool kept_code_read(const struct kept_code *kept, uint64_t address, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const struct block *const block = find_block(kept, address + done);
        if (!block)
            return false;
        const size_t offset = address + done - block->address;
        const size_t part = MINIMUM(size - done, BLOCK_BYTES - offset);
        memcpy((uint8_t *)bytes + done, block->bytes + offset, part);
        done += part;
    }
    return true;
}

void kept_code_free(struct kept_code *kept)
{
    buffer_free(&kept->blocks);
}
