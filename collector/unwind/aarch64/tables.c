/* Two things in AArch64's tables that libunwind cannot read, and one that is wrong.
 *
 * Before version 1.7 it refuses the table of any function that signs its return address. The
 * unwinder strips every return address, so the instruction that marks the signing becomes a no-op.
 *
 * The size of a frame that holds SVE registers is an expression in the vector length, a register
 * that libunwind lacks. It becomes a constant. */
#include "collector/unwind/table_filter.h"

#include <dwarf.h>
#include <sys/prctl.h>

enum {
    NEGATE_RA_STATE = 0x2d,
    REGISTER_VECTOR_GRANULES = 46,
    GRANULE_BYTES = 8,
    PLT_PUSH_BYTES = 16,
    NUMBER_BITS_MAX = 64,
    EXPRESSION_BYTES_MAX = 64, /* longer ones are not a compiler's, and are left alone */
};

/* The operands that follow each opcode: a variable-length number, a block with its length before
 * it, or so many bytes. */
static const char *const operands[] = {
    [DW_CFA_set_loc] = "4",
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "nn",
    [DW_CFA_restore_extended] = "n",
    [DW_CFA_undefined] = "n",
    [DW_CFA_same_value] = "n",
    [DW_CFA_register] = "nn",
    [DW_CFA_def_cfa] = "nn",
    [DW_CFA_def_cfa_register] = "n",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "b",
    [DW_CFA_expression] = "nb",
    [DW_CFA_offset_extended_sf] = "nn",
    [DW_CFA_def_cfa_sf] = "nn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "nn",
    [DW_CFA_val_offset_sf] = "nn",
    [DW_CFA_val_expression] = "nb",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "nn",
    [DW_CFA_offset] = "n",
};

struct scan {
    const struct unwind_tables *tables;
    uint64_t next;
    uint64_t word_address;
    uint64_t word;
};

static uint8_t byte_at(const struct scan *scan, uint64_t address)
{
    uint64_t word = 0;
    scan->tables->read(scan->tables->context, address / sizeof word * sizeof word, &word);
    return (uint8_t)(word >> address % sizeof word * 8);
}

static void replace(struct scan *scan, uint64_t address, uint8_t value)
{
    const uint64_t index = address - scan->word_address;
    if (index < sizeof scan->word)
        ((uint8_t *)&scan->word)[index] = value;
}

static uint64_t take_number(struct scan *scan)
{
    uint64_t number = 0;
    uint8_t byte = 0x80;
    for (unsigned shift = 0; byte & 0x80 && shift < NUMBER_BITS_MAX; shift += 7) {
        byte = byte_at(scan, scan->next++);
        number |= (uint64_t)(byte & 0x7f) << shift;
    }
    return number;
}

/* Threads inherit the length, and hardly any program changes it. */
static uint8_t vector_granules(void)
{
    const int setting = prctl(PR_SVE_GET_VL);
    return setting < 0 ? 0 : (uint8_t)((setting & PR_SVE_VL_LEN_MASK) / GRANULE_BYTES);
}

static void take_expression(struct scan *scan)
{
    const uint32_t size = (uint32_t)take_number(scan);
    const uint64_t start = scan->next;
    scan->next += size;
    for (uint64_t at = start; size <= EXPRESSION_BYTES_MAX && at + 3 <= scan->next; at++)
        if (byte_at(scan, at) == DW_OP_bregx && byte_at(scan, at + 1) == REGISTER_VECTOR_GRANULES &&
            byte_at(scan, at + 2) == 0) {
            replace(scan, at, DW_OP_const2u);
            replace(scan, at + 1, vector_granules());
        }
}

static void take_instruction(struct scan *scan)
{
    const uint8_t byte = byte_at(scan, scan->next);
    const uint8_t opcode = byte & DW_CFA_restore ? byte & DW_CFA_restore : byte;
    if (opcode == NEGATE_RA_STATE)
        replace(scan, scan->next, DW_CFA_nop);
    scan->next++;
    const char *operand = opcode < COUNT_OF(operands) ? operands[opcode] : NULL;
    for (; operand && *operand; operand++) {
        if (*operand == 'n')
            take_number(scan);
        else if (*operand == 'b')
            take_expression(scan);
        else
            scan->next += (uint64_t)(*operand - '0');
    }
}

void arch_filter_table(const struct unwind_tables *tables, struct table_program *program,
                       uint64_t address, uint64_t *word)
{
    const uint64_t limit = MINIMUM(address + sizeof *word, program->limit);
    if (address >= program->limit || limit <= program->start)
        return;
    if (program->resume < program->start || program->resume > address)
        program->resume = program->start;
    struct scan scan = {tables, program->resume, address, *word};
    while (scan.next < limit) {
        if (scan.next <= address)
            program->resume = scan.next;
        take_instruction(&scan);
    }
    *word = scan.word;
}

/* glibc's table for the lazy binder leaves out the pair that the PLT pushed, and so has the return
 * address above the frame. Its last row, after that pair is popped, is below the stack pointer. */
int32_t arch_mend_rule(struct rule *rule)
{
    if (rule->kind != RULE_FRAME || rule->base != REGISTER_SP ||
        rule->return_offset != sizeof(uint64_t) || rule->fp_offset != SAVED_UNCHANGED)
        return 0;
    rule->frame_offset += PLT_PUSH_BYTES;
    rule->return_offset =
        rule->frame_offset > 0 ? rule->return_offset - PLT_PUSH_BYTES : SAVED_UNCHANGED;
    rule->extra_offset = (int16_t)rule->return_offset;
    return PLT_PUSH_BYTES;
}
