/* ARM has a reader of its own, with a decoder that knows of modes and conditions: see reader.h.
 */
#include "collector/unwind/instruction.h"

const struct calling_convention arch_convention = {
    .stack_alignment = 8, .at_entry = {.kind = RULE_FRAME, .base = REGISTER_SP}};

bool arch_decode(const uint8_t code[INSTRUCTION_WINDOW_BYTES], uint64_t address,
                 struct instruction *instruction)
{
    (void)code, (void)address, (void)instruction;
    return false;
}

bool arch_is_outermost_call(const uint8_t code[PRECEDING_BYTES])
{
    (void)code;
    return false;
}

uint64_t arch_address_taken(const uint8_t code[PRECEDING_BYTES], uint64_t end)
{
    (void)code, (void)end;
    return 0;
}
