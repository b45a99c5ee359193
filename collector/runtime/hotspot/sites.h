/* What an address in the code cache stands for, and how to get from there to the caller. Working
 * that out takes some twenty system calls, so it is kept for as long as its blob lasts. */
#pragma once

#include "collector/runtime/hotspot/exits.h"

struct site {
    struct cache_tag tag;
    uint64_t blob;
    uint64_t blob_hash;   /* of its header */
    uint32_t frame_bytes; /* if the frame has its blob's size, or may have; or 0 */
    uint32_t exit;        /* in the store: a struct frame_exit to try before that; or 0 */
    uint32_t places;      /* in the store, innermost first */
    uint32_t original_pc; /* see is_deoptimized */
    uint16_t place_count;
    uint8_t kind; /* its blob's */
    bool is_safepoint;
    /* A deoptimized frame returns to a handler. Its true address is `original_pc` bytes into it. */
    bool is_deoptimized;
};

/* False if the sample in hand cannot have a frame there, or it is not known what that was. */
bool site_find(struct jvm *jvm, struct pprofd_trace *trace, uint64_t pc, bool interrupted,
               struct site *site);
/* The sample has a frame there. */
void site_note_alive(struct jvm *jvm, const struct site *site);
