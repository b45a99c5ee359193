#include "collector/unwind/known_table.h"

#include <dwarf.h>
#include <string.h>

/* Addresses are made up too. */
enum {
    TABLE = 0x10000,
    CODE = 0x10100,
    PROLOGUE_BYTES = 4,
    CODE_BYTES = 16,
    WORD = sizeof(uintptr_t)
};

struct layout {
    int32_t search_table[2];
    struct {
        uint32_t length, id;
        uint8_t version;
        char augmentation[3];
        uint8_t code_alignment, data_alignment, return_column, augmentation_size, encoding;
        uint8_t program[7];
    } cie;
    struct {
        uint32_t length, cie_distance, start, size;
        uint8_t augmentation_size;
        uint8_t program[7];
    } fde;
};

#define ADDRESS_OF(member) (TABLE + offsetof(struct layout, member))

static const struct layout layout = {
    .search_table = {CODE - TABLE, offsetof(struct layout, fde)},
    .cie = {.length = sizeof layout.cie - sizeof layout.cie.length,
            .version = 1,
            .augmentation = "zR",
            .code_alignment = 1,
            .data_alignment = -WORD & 0x7f,
            .return_column = REGISTER_RETURN_COLUMN,
            .augmentation_size = 1,
            .encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
            .program = {DW_CFA_def_cfa, REGISTER_SP, 2 * WORD,
                        DW_CFA_offset | REGISTER_RETURN_COLUMN, 1}},
    .fde = {.length = sizeof layout.fde - sizeof layout.fde.length,
            .cie_distance = ADDRESS_OF(fde.cie_distance) - ADDRESS_OF(cie),
            .start = CODE - ADDRESS_OF(fde.start),
            .size = CODE_BYTES,
            .program = {DW_CFA_advance_loc | PROLOGUE_BYTES, DW_CFA_def_cfa_offset, 6 * WORD,
                        DW_CFA_offset | REGISTER_FP, 2}},
};

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
    (void)context;
    if (address - TABLE > sizeof layout - WORD)
        return false;
    *word = 0;
    memcpy(word, (const uint8_t *)&layout + (address - TABLE), WORD);
    return true;
}

const struct known_table known_table = {
    .tables = {.start = TABLE,
               .limit = CODE + CODE_BYTES,
               .search_base = TABLE,
               .search_table = TABLE,
               .search_count = 1,
               .read = read_word},
    .programs = {{.start = ADDRESS_OF(cie.program), .limit = ADDRESS_OF(fde)},
                 {.start = ADDRESS_OF(fde.program), .limit = TABLE + sizeof layout}},
    .rows = {{CODE, CODE + PROLOGUE_BYTES, {.frame_offset = 2 * WORD, .return_offset = -WORD}},
             {CODE + PROLOGUE_BYTES,
              CODE + CODE_BYTES,
              {.frame_offset = 6 * WORD, .return_offset = -WORD, .fp_offset = -2 * WORD}}},
};
