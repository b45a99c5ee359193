/* OpenTelemetry's thread context: a thread-local pointer, which a program exports, to a record of
 * the span that the thread is in. The gatherer finds where the pointer is. A signal handler reads
 * it for a running thread, and the gatherer for a sleeping one. */
#pragma once

#include "collector/channel/span.h"

#define THREAD_CONTEXT_SYMBOL "otel_thread_ctx_v1"

/* Where a thread-local variable is, for any thread. All zeros is nowhere. */
union tls_place {
    struct {
        int32_t offset;  /* from the thread pointer, or else from the start of `module`'s block */
        uint16_t module; /* its number in the thread's vector of blocks, or 0 */
        int8_t vector_word;  /* the pointer to that vector, in words from the thread pointer */
        uint8_t entry_words; /* in each of the vector's entries */
    };
    uint64_t word;
};

/* Reads aligned words that may not be there. */
struct word_reader {
    bool (*read)(const void *context, uint64_t address, uint64_t *words, size_t count);
    const void *context;
};

/* One of the size of a pointer, or 0 if it cannot be read. */
static inline uint64_t word_reader_get(struct word_reader reader, uint64_t address)
{
    uint64_t word;
    const uint64_t skipped = address % sizeof word;
    return address != 0 && skipped % sizeof(uintptr_t) == 0 &&
                   reader.read(reader.context, address - skipped, &word, 1)
               ? (uintptr_t)(word >> 8 * skipped)
               : 0;
}

/* 0 for a thread that has not yet used the module's variables. */
static inline uint64_t tls_address(union tls_place place, uint64_t thread_pointer,
                                   struct word_reader reader)
{
    const int64_t word_bytes = sizeof(uintptr_t), entry_bytes = place.entry_words * word_bytes;
    if (place.module == 0)
        return thread_pointer + (uint64_t)(int64_t)place.offset;
    const uint64_t vector =
        word_reader_get(reader, thread_pointer + (uint64_t)(place.vector_word * word_bytes));
    /* glibc keeps the vector's length in the entry before the first, and musl in the first. */
    if (word_reader_get(reader, vector - (place.entry_words > 1 ? (uint64_t)entry_bytes : 0)) <
        place.module)
        return 0;
    const uint64_t block = word_reader_get(reader, vector + (uint64_t)(place.module * entry_bytes));
    return block == 0 || block == UINTPTR_MAX ? 0 : block + (uint64_t)(int64_t)place.offset;
}

/* The thread must be standing still. Leaves `span` as it is unless the thread is in one. Safe in a
 * signal handler if the reader is. */
static inline void thread_context_read(union tls_place place, uint64_t thread_pointer,
                                       struct word_reader reader, struct trace_span *span)
{
    /* A record starts with the ids, and then has a byte that is 1 while it is valid. */
    uint64_t words[SPAN_WORDS + 1];
    const uint64_t record = word_reader_get(reader, tls_address(place, thread_pointer, reader));
    const uint64_t skipped = record % sizeof(uint64_t);
    if (record == 0 || !reader.read(reader.context, record - skipped, words, COUNT_OF(words)) ||
        (uint8_t)(words[SPAN_WORDS] >> 8 * skipped) != 1)
        return;
    struct trace_span found;
    for (size_t i = 0; i < SPAN_WORDS; i++)
        found.words[i] = words[i] >> 8 * skipped | words[i + 1] << (63 - 8 * skipped) << 1;
    if (span_is_set(&found))
        *span = found;
}
