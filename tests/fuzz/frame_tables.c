/* Any bytes as an SFrame section and as a .debug_frame one, whose tables then go to libunwind. */
#include "collector/unwind/loose_tables.h"
#include "collector/unwind/sframe.h"

#include <assert.h>
#include <string.h>

enum { SECTION = 0x2000, WANTED = 0x1160 };

static bool read_section(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct eh_frame_section *const section = context;
    if (size > section->size || address - SECTION > section->size - size)
        return false;
    memcpy(bytes, section->bytes + (address - SECTION), size);
    return true;
}

static void check_sframe_row(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    (void)context;
    assert(start != limit && (rule->kind == RULE_ROOT || rule->kind == RULE_FRAME));
}

static void check_row(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    (void)context, (void)start, (void)limit;
    assert(rule->kind != RULE_FRAME || rule->base < REGISTER_COUNT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct eh_frame_section section = {.bytes = data, .size = size};
    sframe_learn(&(struct sframe_section){SECTION, read_section, &section}, WANTED,
                 check_sframe_row, NULL);
    CLEANUP(loose_tables_free) struct loose_tables set = {0};
    struct unwind_tables tables;
    if (size > 0 && loose_tables_add_debug_frame(&set, &section, WANTED)) {
        const bool found = loose_tables_find(&set, WANTED, &tables);
        assert(found);
        table_reader_get()->learn(&tables, WANTED, check_row, NULL);
    }
    return 0;
}
