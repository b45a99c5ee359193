/* What reading a sleeping thread needs to know about a processor. */
#pragma once

#include "collector/base/task_wait.h"
#include "collector/unwind/arch.h"

enum { PROLOGUE_BYTES = 256, CALL_BYTES = 8, SYSCALL_NUMBER_MAX = 1024 };

/* Sets the registers that a wait reveals. */
void arch_wait_registers(const struct task_wait *wait, struct registers *registers);

/* Whether a signal interrupted a system call that will be restarted, and if so which. Safe in a
 * signal handler, if `code` is; it is asked only for aligned words. */
bool arch_restarted_wait(const struct registers *registers, const struct code *code,
                         struct task_wait *wait);

/* How far, at least, a function keeps its stack pointer below its frame pointer. `code` is what
 * follows the instruction that sets the frame pointer. */
uint64_t arch_frame_size(const uint8_t code[PROLOGUE_BYTES]);

/* Whether `code`, which ends at `return_address`, ends in a call. `target` is 0 unless the
 * instruction names it. */
bool arch_ends_in_call(const uint8_t code[CALL_BYTES], uint64_t return_address, uint64_t *target);

/* Whether this code only jumps elsewhere, as a PLT stub does. */
bool arch_is_stub(const uint8_t code[CODE_WINDOW_BYTES]);
