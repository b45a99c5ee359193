/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/batch.h"

#include "collector/runtime/tracers.h"

enum { WORD = sizeof(uint64_t), FIRST_PAGE_BYTES = 4096 };

void batch_begin(struct batch *batch, struct pprofd_trace *trace)
{
    batch->trace = trace;
    batch->count = batch->read = batch->used = 0;
}

const void *batch_add(struct batch *batch, uint64_t address, size_t size)
{
    static const uint64_t zeros[BATCH_RANGE_BYTES_MAX / WORD];
    const size_t words = ROUND_UP(size, WORD) / WORD;
    if (address < FIRST_PAGE_BYTES)
        return zeros;
    const void *const fetched =
        address % WORD == 0 ? tracers_find_ahead(batch->trace, address, size) : NULL;
    if (fetched)
        return fetched;
    if (batch->count == BATCH_RANGES || words > BATCH_WORDS - batch->used)
        return zeros;
    batch->ranges[batch->count++] = (struct pprofd_range){address, words * WORD};
    batch->used += words;
    return batch->words + batch->used - words;
}

void batch_read(struct batch *batch)
{
    struct pprofd_trace *const trace = batch->trace;
    for (size_t next = 0; next < batch->count; next++) {
        const size_t copied = trace->read_many(trace, batch->ranges + next, batch->count - next,
                                               batch->words + batch->read);
        for (const size_t limit = next + copied; next < limit; next++)
            batch->read += batch->ranges[next].size / WORD;
        for (size_t i = 0; next < batch->count && i < batch->ranges[next].size / WORD; i++) {
            batch->words[batch->read++] = 0;
            __asm__("" : "+r"(i)); /* or the loop may become a call of memset */
        }
    }
    batch->count = 0;
}
