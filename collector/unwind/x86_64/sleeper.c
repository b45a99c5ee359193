/* See sleeper_arch.h. It decodes only the instructions that compilers put in prologues. */
#include "collector/unwind/sleeper_arch.h"

#include <string.h>

enum { RAX = 0, RCX = 2, SYSCALL_BYTES = 2, INSTRUCTION_BYTES_MAX = 16 };

static const uint8_t argument_registers[SYSCALL_ARGUMENT_COUNT] = {5, 4, 1, 10, 8, 9};

#define STARTS_WITH(code, bytes) (memcmp(code, bytes, sizeof(bytes) - 1) == 0)

void arch_wait_registers(const struct task_wait *wait, struct registers *registers)
{
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        registers->values[argument_registers[i]] = wait->arguments[i];
    registers->values[REGISTER_SP] = wait->sp;
    registers->values[REGISTER_PC] = wait->pc;
}

/* The instruction left its own end in rcx, and the kernel has stepped back over it. */
bool arch_restarted_wait(const struct registers *registers, const struct code *code,
                         struct task_wait *wait)
{
    (void)code;
    const uint64_t *const values = registers->values;
    if (values[RCX] != values[REGISTER_PC] + SYSCALL_BYTES || values[RAX] >= SYSCALL_NUMBER_MAX)
        return false;
    wait->state = (int)values[RAX];
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        wait->arguments[i] = values[argument_registers[i]];
    return true;
}

static int64_t immediate32(const uint8_t *code)
{
    int32_t value;
    memcpy(&value, code, sizeof value);
    return value;
}

/* The length of a ModRM byte and what belongs to it. */
static size_t operand_length(const uint8_t *code)
{
    const unsigned mode = code[0] >> 6, base = code[0] & 7;
    if (mode == 3)
        return 1;
    const bool absolute = mode == 0 && (base == 4 ? code[1] & 7 : base) == 5;
    return 1 + (base == 4) + (mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

/* Moves, vector arithmetic, conditional moves and sets, and no-ops. */
static size_t escaped_length(const uint8_t *code)
{
    const uint8_t op = code[0];
    const bool known = (op >= 0x10 && op <= 0x1f) || (op >= 0x28 && op <= 0x2f) ||
                       (op >= 0x40 && op <= 0x6f) || (op >= 0x74 && op <= 0x76) || op == 0x7e ||
                       op == 0x7f || (op >= 0x90 && op <= 0x9f) || op == 0xaf ||
                       (op & 0xf6) == 0xb6 || op >= 0xd0;
    return known ? 1 + operand_length(code + 1) : 0;
}

static size_t opcode_length(const uint8_t *code, size_t immediate, bool wide)
{
    const uint8_t op = code[0];
    if (op == 0x0f || op == 0xc5) {
        const size_t prefix = op == 0x0f ? 1 : 2, rest = escaped_length(code + prefix);
        return rest ? prefix + rest : 0;
    }
    if ((op < 0x40 && (op & 7) < 4) || op == 0x63 || (op >= 0x84 && op <= 0x8d) || op == 0xd1)
        return 1 + operand_length(code + 1);
    if (op == 0x6b || op == 0x80 || op == 0x83 || op == 0xc0 || op == 0xc1 || op == 0xc6)
        return 2 + operand_length(code + 1);
    if (op == 0x69 || op == 0x81 || op == 0xc7)
        return 1 + operand_length(code + 1) + immediate;
    if (op >= 0xb8 && op <= 0xbf)
        return 1 + (wide ? sizeof(uint64_t) : immediate);
    return op == 0x90 || op == 0x98 || op == 0x99;
}

/* 0 for a branch, or anything else that is no part of a prologue. */
static size_t instruction_length(const uint8_t *code)
{
    const bool narrow = code[0] == 0x66;
    size_t prefixes = narrow || code[0] == 0x64 || code[0] == 0xf2 || code[0] == 0xf3;
    const bool wide = (code[prefixes] & 0xf8) == 0x48;
    prefixes += (code[prefixes] & 0xf0) == 0x40;
    const size_t rest = opcode_length(code + prefixes, narrow ? 2 : 4, wide);
    return rest ? prefixes + rest : 0;
}

/* A large frame is touched a page at a time, in a loop that runs down to r11. */
static const uint8_t *skip_probe_loop(const uint8_t *code, const uint8_t *end)
{
    const uint8_t *const branch = memmem(code, (size_t)(end - code), "\x4c\x39\xdc\x75", 4);
    return branch ? branch + 5 : end;
}

uint64_t arch_frame_size(const uint8_t code[PROLOGUE_BYTES])
{
    const uint8_t *const end = code + PROLOGUE_BYTES - INSTRUCTION_BYTES_MAX;
    int64_t size = 0;
    for (size_t length = 1; length > 0 && code < end; code += length) {
        length = instruction_length(code);
        if ((code[code[0] == 0x41] & 0xf8) == 0x50) { /* push */
            length = 1 + (code[0] == 0x41);
            size += 8;
        } else if (STARTS_WITH(code, "\x48\x83\xec")) { /* sub $byte, %rsp */
            size += (int8_t)code[3];
        } else if (STARTS_WITH(code, "\x48\x83\xc4\x80")) { /* add $-128, %rsp */
            size += 128;
        } else if (STARTS_WITH(code, "\x48\x81\xec")) {
            size += immediate32(code + 3);
        } else if (STARTS_WITH(code, "\x4c\x8d\x9c\x24") && immediate32(code + 4) < 0) {
            size -= immediate32(code + 4); /* lea -size(%rsp), %r11 */
            length = (size_t)(skip_probe_loop(code, end) - code);
        }
    }
    return (uint64_t)MAXIMUM(size, 0);
}

bool arch_ends_in_call(const uint8_t code[CALL_BYTES], uint64_t return_address, uint64_t *target)
{
    const uint8_t *const end = code + CALL_BYTES;
    *target = end[-5] == 0xe8 ? return_address + (uint64_t)immediate32(end - 4) : 0;
    for (const uint8_t *at = code; !*target && at < end - 1; at++) {
        const uint8_t operand[] = {at[1], at + 2 < end ? at[2] : 0};
        if (at[0] == 0xff && (at[1] >> 3 & 7) == 2 && at + 1 + operand_length(operand) == end)
            return true;
    }
    return *target != 0;
}

bool arch_is_stub(const uint8_t code[CODE_WINDOW_BYTES])
{
    code += STARTS_WITH(code, "\xf3\x0f\x1e\xfa") ? 4 : 0; /* endbr64 */
    code += STARTS_WITH(code, "\x41\xbb") ? 6 : 0;         /* mold's index */
    code += code[0] == 0xf2;                               /* bnd */
    return STARTS_WITH(code, "\xff\x25") || code[0] == 0xe9;
}
