/* What can be recognized in ARM code without following it. This compiles for any processor. */
#pragma once

#include "collector/unwind/arm/text.h"

/* The call that returns to an address, or 0 if none does. */
uint32_t arm_call_before(struct arm_text *text, uint32_t return_address,
                         struct arm_instruction *call);

/* The last push from `lowest` up to `address`, or where the prologue that it is in begins; or 0. It
 * may be only a constant, or half an instruction, that looks like one. */
uint32_t arm_prologue_before(struct arm_text *text, uint32_t address, uint32_t lowest);

/* The first push of lr from `address`, or else about `limit`. */
uint32_t arm_prologue_after(struct arm_text *text, uint32_t address, uint32_t limit);

/* The last address at or shortly before this one that the code around it calls, or 0. */
uint32_t arm_called_before(struct arm_text *text, uint32_t address);

/* Whether a condition decides if the stack pointer has been moved, in the middle of an epilogue. */
bool arm_is_in_conditional_epilogue(struct arm_text *text, uint32_t address);

/* Whether this is in a process's first function, or is a thread's first call. */
bool arm_is_outermost(struct arm_text *text, uint32_t address);
/* Whether this is where glibc has a context's function return to. */
bool arm_is_context_end(struct arm_text *text, uint32_t address);

enum arm_signal_return { ARM_NO_SIGRETURN, ARM_SIGRETURN, ARM_RT_SIGRETURN };

/* Which stub these bytes begin, in either mode. */
enum arm_signal_return arm_signal_return(const uint8_t code[8]);

/* A guess, for an address that came without its Thumb bit. */
struct arm_look {
    bool is_thumb;
    bool is_clear;
};

struct arm_look arm_look_at(struct arm_text *text, uint32_t address);
