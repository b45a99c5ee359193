/* There is no decoder: code with no table keeps frame records, and code.c finds its leaves. */
#include "collector/unwind/instruction.h"

const struct calling_convention arch_convention = {
    .stack_alignment = 16, .at_entry = {.kind = RULE_FRAME, .base = REGISTER_SP}};
