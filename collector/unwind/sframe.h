/* Reads SFrame, the compact unwind tables that `as --gsframe` writes, in versions 1 and 2. */
#pragma once

#include "collector/unwind/tables.h"

struct sframe_section {
    uint64_t address;
    bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
    void *context;
};

/* As table_reader's `learn`. The format does not say where REGISTER_EXTRA is saved, unless that
 * holds the return address. */
int sframe_learn(const struct sframe_section *section, uint64_t address, rule_receiver *receive,
                 void *context);
