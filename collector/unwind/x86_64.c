/* The few x86-64 instructions that the unwinder recognizes. */
#include "collector/unwind/arch.h"

#include <string.h>

#define STARTS_WITH(code, bytes) (memcmp(code, bytes, sizeof(bytes) - 1) == 0)

bool arch_is_signal_return(const uint8_t code[CODE_WINDOW_BYTES])
{
    return STARTS_WITH(code, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"); /* rt_sigreturn */
}

/* Before a function's first push, at its return, or anywhere in a bound PLT stub. */
static bool only_return_address_pushed(const uint8_t *code)
{
    return STARTS_WITH(code, "\xf3\x0f\x1e\xfa") ||                              /* endbr64 */
           STARTS_WITH(code, "\x55\x48\x89\xe5") ||                              /* push; mov */
           STARTS_WITH(code, "\x55\x48\x8b\xec") ||                              /* the same */
           STARTS_WITH(code, "\xc3") ||                                          /* ret */
           STARTS_WITH(code, "\xff\x25") ||                                      /* jmp *slot */
           STARTS_WITH(code, "\xf2\xff\x25") ||                                  /* bnd jmp *slot */
           (code[0] == 0x68 && code[5] == 0xe9) ||                               /* lazy PLT stub */
           (STARTS_WITH(code, "\x41\xbb") && STARTS_WITH(code + 6, "\xff\x25")); /* mold's */
}

static bool guess_rule(const uint8_t code[CODE_WINDOW_BYTES], struct rule *rule)
{
    const bool pushed_frame_pointer =
        STARTS_WITH(code, "\x48\x89\xe5") || STARTS_WITH(code, "\x48\x8b\xec");
    if (!pushed_frame_pointer && !only_return_address_pushed(code))
        return false;
    *rule = (struct rule){.kind = RULE_FRAME,
                          .base = REGISTER_SP,
                          .frame_offset = pushed_frame_pointer ? 16 : 8,
                          .return_offset = -8};
    return true;
}

bool arch_infer_rule(const struct code *code, uint64_t address, struct rule *rule)
{
    uint64_t words[CODE_WINDOW_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!code->read(code->context, address + i * sizeof *words, &words[i]))
            return false;
    return guess_rule((const uint8_t *)words, rule);
}
