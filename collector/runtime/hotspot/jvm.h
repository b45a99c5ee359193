/* All that the gatherer keeps about one JVM. Only the pages that are used cost memory. */
#pragma once

#include "collector/runtime/hotspot/blobs.h"
#include "collector/runtime/hotspot/methods.h"
#include "collector/runtime/hotspot/sites.h"

#include <string.h>

enum {
    BLOBS_MAX = 1 << 13,
    METHODS_MAX = 1 << 13,
    SITES_MAX = 1 << 15,
    STORE_BYTES_MAX = 6 << 20,
    SCRATCH_BYTES = 128 << 10,
};

struct jvm {
    struct vm vm;
    struct reuse reuse;
    struct code_heap heaps[CODE_HEAPS_MAX];
    uint64_t built_in_loaders[BUILT_IN_LOADERS];
    uint64_t code_start; /* of the code cache; 0 until it is made */
    uint64_t code_limit;
    uint64_t clock;       /* for the caches */
    uint64_t discoveries; /* of blobs and methods */

    /* What has no fixed size: names, line tables, and what sites refer to. It is emptied between
     * samples when it is nearly full, and then gets a new edition. */
    uint32_t edition;
    uint32_t store_size;
    _Alignas(uint64_t) uint8_t store[STORE_BYTES_MAX];

    struct blob blobs[BLOBS_MAX];
    struct method methods[METHODS_MAX];
    struct site sites[SITES_MAX];
    struct exit_search exit_search;
    uint8_t scratch[SCRATCH_BYTES];
};

/* Returns the offset of a copy in the store, which is never 0; or 0 if there is no room. */
static inline uint32_t jvm_store(struct jvm *jvm, const void *bytes, size_t size)
{
    const size_t offset = ROUND_UP(jvm->store_size + 1, sizeof(uint64_t));
    if (offset + size > sizeof jvm->store)
        return 0;
    memcpy(jvm->store + offset, bytes, size);
    jvm->store_size = (uint32_t)(offset + size);
    return (uint32_t)offset;
}
