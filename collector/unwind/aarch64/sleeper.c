/* See sleeper_arch.h. */
#include "collector/unwind/sleeper_arch.h"

#include <string.h>

enum { INSTRUCTION_BYTES = 4 };

#define BTI_C 0xd503245fU
#define SVC_0 0xd4000001U

static uint32_t instruction_at(const uint8_t *code)
{
    uint32_t instruction;
    memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

void arch_wait_registers(const struct task_wait *wait, struct registers *registers)
{
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        registers->values[i] = wait->arguments[i];
    registers->values[REGISTER_SP] = wait->sp;
    registers->values[REGISTER_PC] = wait->pc;
}

/* The kernel has stepped back to the instruction, and restored the first argument. */
bool arch_restarted_wait(const struct registers *registers, const struct code *code,
                         struct task_wait *wait)
{
    enum { NUMBER_REGISTER = 8 };
    const uint64_t *const values = registers->values;
    const uint64_t skipped = values[REGISTER_PC] % sizeof(uint64_t);
    uint64_t word;
    if (values[NUMBER_REGISTER] >= SYSCALL_NUMBER_MAX ||
        !code->read(code->context, values[REGISTER_PC] - skipped, &word) ||
        (uint32_t)(word >> 8 * skipped) != SVC_0)
        return false;
    wait->state = (int)values[NUMBER_REGISTER];
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        wait->arguments[i] = values[i];
    return true;
}

uint64_t arch_frame_size(const uint8_t code[PROLOGUE_BYTES])
{
    uint64_t size = 0;
    for (size_t i = 0; i < PROLOGUE_BYTES; i += INSTRUCTION_BYTES) {
        const uint32_t instruction = instruction_at(code + i);
        const bool hint = (instruction & 0xfffff01f) == 0xd503201f;
        if ((instruction & 0x1c000000) == 0x14000000 && !hint) /* any branch */
            break;
        if ((instruction & 0xff8003ff) == 0xd10003ff) /* sub sp, sp, a constant */
            size += (instruction >> 10 & 0xfff) << (instruction >> 22 & 1 ? 12 : 0);
        else if ((instruction & 0xffe003e0) == 0xa9a003e0 || /* stp, pushing */
                 (instruction & 0xffe003e0) == 0x6da003e0)   /* the same with d registers */
            size += (128 - (instruction >> 15 & 0x7f)) * sizeof(uint64_t);
    }
    return size;
}

bool arch_ends_in_call(const uint8_t code[CALL_BYTES], uint64_t return_address, uint64_t *target)
{
    const uint32_t last = instruction_at(code + CALL_BYTES - INSTRUCTION_BYTES);
    const uint64_t sign = 1 << 25;
    const uint64_t distance = (((last & 0x3ffffff) ^ sign) - sign) * INSTRUCTION_BYTES;
    const bool direct = (last & 0xfc000000) == 0x94000000; /* bl */
    *target = direct ? return_address - INSTRUCTION_BYTES + distance : 0;
    return direct || (last & 0xfefff000) == 0xd63f0000; /* blr */
}

bool arch_is_stub(const uint8_t code[CODE_WINDOW_BYTES])
{
    const uint32_t first =
        instruction_at(code + (instruction_at(code) == BTI_C ? INSTRUCTION_BYTES : 0));
    return (first & 0x9f00001f) == 0x90000010 || /* adrp x16 */
           (first & 0xfc000000) == 0x14000000;   /* b */
}
