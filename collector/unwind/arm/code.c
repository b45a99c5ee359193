/* The stubs that signal handlers return to. */
#include "collector/unwind/arch.h"

#include <string.h>

#define STARTS_WITH(code, bytes) (memcmp(code, bytes, sizeof(bytes) - 1) == 0)

bool arch_is_signal_return(const uint8_t code[CODE_WINDOW_BYTES])
{
    return STARTS_WITH(code, "\x77\x70\xa0\xe3\x00\x00\x00\xef");
}

bool arch_infer_rule(const struct code *code, uint64_t address, bool interrupted, struct rule *rule)
{
    (void)code, (void)address, (void)interrupted, (void)rule;
    return false;
}
