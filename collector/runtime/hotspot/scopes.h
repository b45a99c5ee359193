/* At each safepoint, compiled code has a scope: the method and bytecode that it stands for, and the
 * scope that this was inlined into. A sorted table of PcDesc leads from addresses to scopes. */
#pragma once

#include "collector/runtime/hotspot/blobs.h"
#include "collector/runtime/hotspot/methods.h"

enum { INLINED_SCOPES_MAX = 256 };

struct pc_desc {
    uint64_t pc;
    uint32_t scope; /* an offset among the nmethod's scopes; 0 if there is none */
};

/* The first at or after an address. */
struct pc_desc scopes_find_pc(struct jvm *jvm, const struct blob_header *nmethod, uint64_t pc);

/* Writes a place for each scope, innermost first. Returns how many, or 0 if they make no sense. */
size_t scopes_read(struct jvm *jvm, const struct blob_header *nmethod, uint32_t scope,
                   struct place places[INLINED_SCOPES_MAX]);
