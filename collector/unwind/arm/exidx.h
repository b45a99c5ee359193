/* The tables of ARM's exception handling ABI: .ARM.exidx, and .ARM.extab for its longer entries.
 * An entry describes a function's whole frame, so it holds at calls, and not before the prologue
 * has ended or once an epilogue has begun. This compiles for any processor. */
#pragma once

#include "collector/channel/rule.h"

struct exidx {
    bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
    void *context;
    uint32_t address;
    uint32_t size;
};

struct exidx_entry {
    /* Of a function, without its Thumb bit. The linker joins neighbours that have the same entry.
     */
    uint32_t start;
    struct rule rule; /* RULE_UNKNOWN for CANTUNWIND, and for what no rule can say */
};

/* False if no entry covers the address. */
bool exidx_find(const struct exidx *table, uint32_t address, struct exidx_entry *entry);
