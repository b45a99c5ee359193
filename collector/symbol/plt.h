/* PLT stubs, which have no symbols. A stub's instructions say which slot it jumps through, and
 * that slot's relocation says where to: nothing rests on the order of stubs, which differs from
 * linker to linker. */
#pragma once

#include "collector/symbol/image.h"

struct plt_target {
    uint32_t symbol;   /* its number in the dynamic symbol table, or 0 */
    uint64_t resolver; /* otherwise, the address of an indirect function's resolver */
};

/* False unless the address is in a stub. `relocations` serves an image without sections. */
bool plt_find(const struct image *image, struct extent relocations, uint64_t address,
              struct plt_target *target);
