/* Java methods' names, source files and lines. */
#pragma once

#include "collector/runtime/hotspot/cache.h"
#include "collector/runtime/hotspot/reuse.h"

/* The bootstrap, platform and application loaders, whose classes are never unloaded. */
enum { BUILT_IN_LOADERS = 3 };

struct jvm;

/* A line of a method, or a stub. */
struct place {
    uint32_t text; /* in the store: the name and the file, each ended by NUL; 0 if not known */
    uint32_t line;
};

struct method {
    struct cache_tag tag; /* its Method's address */
    struct tenure tenure;
    uint64_t fingerprint;
    uint64_t bytecodes;
    uint64_t pool_cache; /* which its interpreted frames also hold */
    uint32_t bytecode_count;
    uint32_t edition; /* of the store, for the rest */
    uint32_t text;
    uint32_t lines;
    uint32_t lines_size;
};

/* The method that was at an address at the sample in hand, or null if that is not known. It is
 * valid until the next call. `pool_cache` is 0, or what the method must have. */
struct method *method_find(struct jvm *jvm, uint64_t address, uint64_t pool_cache);

struct place method_place(const struct jvm *jvm, const struct method *method, uint32_t bytecode);
