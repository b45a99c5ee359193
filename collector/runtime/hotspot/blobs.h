/* The code cache is made of blobs: the interpreter, stubs, and an nmethod for each compilation. */
#pragma once

#include "collector/runtime/hotspot/cache.h"
#include "collector/runtime/hotspot/reuse.h"

enum { CODE_HEAPS_MAX = 4, BLOB_NAME_BYTES = 96 };

struct jvm;

struct code_heap {
    uint64_t start;
    uint64_t limit;
    uint64_t segment_map;
    uint32_t segment_shift;
};

enum blob_kind {
    BLOB_COMPILED,
    BLOB_NATIVE_WRAPPER,
    BLOB_INTERPRETER,
    BLOB_ADAPTER, /* on the way to the interpreter, it has the caller's stack pointer in r13 */
    BLOB_DEOPTIMIZER,
    BLOB_STUB,
};

static inline bool blob_is_nmethod(enum blob_kind kind)
{
    return kind == BLOB_COMPILED || kind == BLOB_NATIVE_WRAPPER;
}

/* It has no padding, so that two can be compared. The members from `method` on are an nmethod's. */
struct blob_header {
    uint64_t name;
    uint64_t code;
    uint64_t code_end;
    uint64_t frame_complete; /* the address from which the frame has been made */
    uint32_t frame_bytes;    /* with the return address; 0 if it varies */
    uint32_t kind;           /* enum blob_kind */
    uint64_t method;
    uint32_t compile_id;
    uint32_t original_pc; /* where in a deoptimized frame that is kept */
    uint64_t stubs;
    uint64_t exception_handler;
    uint64_t deopt_handlers[2];
    uint64_t metadata;
    uint64_t scopes;
    uint64_t pcs;
    uint64_t pcs_end;
};

struct blob {
    struct cache_tag tag; /* its address */
    struct tenure tenure;
    struct blob_header header;
};

/* These two return null unless the blob is known to have been there at the sample in hand. What
 * they return is valid until the next call of either. */
struct blob *blob_around(struct jvm *jvm, uint64_t pc);
struct blob *blob_at(struct jvm *jvm, uint64_t address);

/* Whether it is still there, so that what was just read through it was its own. */
bool blob_is_intact(const struct jvm *jvm, const struct blob *blob);
