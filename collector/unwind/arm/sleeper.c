/* See sleeper_arch.h. */
#include "collector/unwind/sleeper_arch.h"

void arch_wait_registers(const struct task_wait *wait, struct registers *registers)
{
    for (size_t i = 0; i < SYSCALL_ARGUMENT_COUNT; i++)
        registers->values[i] = (uint32_t)wait->arguments[i];
    registers->values[REGISTER_SP] = wait->sp;
    registers->values[REGISTER_PC] = wait->pc;
}

/* A system call leaves no trace in the registers, and code may be mapped unreadable. */
bool arch_restarted_wait(const struct registers *registers, struct task_wait *wait)
{
    (void)registers, (void)wait;
    return false;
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
