/* For an architecture whose calling convention lacks `has_decoder`. */
#include "collector/unwind/instruction.h"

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
