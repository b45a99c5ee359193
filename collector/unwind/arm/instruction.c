/* ARM has a reader of its own, with a decoder that knows of modes and conditions: see reader.h.
 */
#include "collector/unwind/instruction.h"

const struct calling_convention arch_convention = {
    .stack_alignment = 8, .at_entry = {.kind = RULE_FRAME, .base = REGISTER_SP}};
