/* The few x86-64 instructions that the unwinder recognizes. */
#include "collector/unwind/instruction.h"

#include "collector/unwind/code_rules.h"

#include <string.h>

#define STARTS_WITH(code, bytes) (memcmp(code, bytes, sizeof(bytes) - 1) == 0)

const struct code_rules *const arch_code_rules = NULL;

bool arch_is_signal_return(const uint8_t code[CODE_WINDOW_BYTES])
{
    return STARTS_WITH(code, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"); /* rt_sigreturn */
}

/* musl's _start and __clone. Each clears the frame pointer, as the ABI asks of a first frame. */
bool arch_is_outermost_call(const uint8_t code[PRECEDING_BYTES])
{
    const uint8_t *const end = code + PRECEDING_BYTES;
    return (STARTS_WITH(end - 22, "\x48\x31\xed\x48\x89\xe7\x48\x8d\x35") && /* xor; mov; lea */
            STARTS_WITH(end - 9, "\x48\x83\xe4\xf0\xe8")) ||                 /* and; call */
           STARTS_WITH(end - 6, "\x31\xed\x5f\x41\xff\xd1");                 /* xor; pop; call */
}

/* lea OFFSET(%rip), REGISTER */
uint64_t arch_address_taken(const uint8_t code[PRECEDING_BYTES], uint64_t end)
{
    const uint8_t *const last = code + PRECEDING_BYTES - 7;
    if ((last[0] != 0x48 && last[0] != 0x4c) || last[1] != 0x8d || (last[2] & 0xc7) != 0x05)
        return 0;
    int32_t offset;
    memcpy(&offset, last + 3, sizeof offset);
    return end + (uint64_t)offset;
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

/* How far the frame's address is above the stack pointer, or 0 if the code does not show it. */
static int32_t frame_bytes(const uint8_t code[CODE_WINDOW_BYTES], bool interrupted)
{
    /* add $N, %rsp; ret. So ends _init, which has no table, and in which a new library is seen. */
    if (STARTS_WITH(code, "\x48\x83\xc4") && code[3] <= INT8_MAX && code[4] == 0xc3)
        return code[3] + 8;
    if (!interrupted)
        return 0;
    if (STARTS_WITH(code, "\x48\x89\xe5") || STARTS_WITH(code, "\x48\x8b\xec")) /* mov %rsp, %rbp */
        return 16;
    return only_return_address_pushed(code) ? 8 : 0;
}

bool arch_infer_rule(const struct code *code, uint64_t address, bool interrupted, struct rule *rule)
{
    uint64_t words[CODE_WINDOW_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!code->read(code->context, address + i * sizeof *words, &words[i]))
            return false;
    const int32_t size = frame_bytes((const uint8_t *)words, interrupted);
    if (size > 0)
        *rule = (struct rule){
            .kind = RULE_FRAME, .base = REGISTER_SP, .frame_offset = size, .return_offset = -8};
    return size > 0;
}
