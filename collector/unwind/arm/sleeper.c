/* See sleeper_arch.h. */
#include "collector/unwind/sleeper_arch.h"

void arch_wait_registers(const struct task_wait *wait, struct registers *registers)
{
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        registers->values[i] = (uint32_t)wait->arguments[i];
    registers->values[REGISTER_SP] = wait->sp;
    registers->values[REGISTER_PC] = wait->pc;
}

/* The kernel has stepped back to the instruction, and restored the first argument. */
bool arch_restarted_wait(const struct registers *registers, const struct code *code,
                         struct task_wait *wait)
{
    enum { NUMBER_REGISTER = 7, THUMB_SVC_0 = 0xdf00 };
    const uint32_t arm_svc_0 = 0xef000000;
    const uint64_t *const values = registers->values;
    const uint64_t is_thumb = values[REGISTER_PC] & 1, address = values[REGISTER_PC] - is_thumb;
    const uint64_t skipped = address % sizeof(uint64_t);
    uint64_t word;
    if (values[NUMBER_REGISTER] >= SYSCALL_NUMBER_MAX ||
        !code->read(code->context, address - skipped, &word))
        return false;
    word >>= 8 * skipped;
    if (is_thumb ? (uint16_t)word != THUMB_SVC_0 : (uint32_t)word != arm_svc_0)
        return false;
    wait->state = (int)values[NUMBER_REGISTER];
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        wait->arguments[i] = values[i];
    return true;
}

/* The rest serve only the search for a frame record, and ARM has none. */

uint64_t arch_frame_size(const uint8_t code[PROLOGUE_BYTES])
{
    (void)code;
    return 0;
}

bool arch_ends_in_call(const uint8_t code[CALL_BYTES], uint64_t return_address, uint64_t *target)
{
    (void)code, (void)return_address;
    *target = 0;
    return false;
}

bool arch_is_stub(const uint8_t code[CODE_WINDOW_BYTES])
{
    (void)code;
    return false;
}
