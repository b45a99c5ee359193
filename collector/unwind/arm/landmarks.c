#include "collector/unwind/arm/landmarks.h"

#include <string.h>

enum {
    HALFWORD = 2,
    WORD = 4,
    FIRST_WIDE = 0xe800,
    ARGUMENT_BYTES_MAX = 4 * WORD,
    PRELUDE_BYTES_MAX = 32, /* from the start of a prologue to its push */
    IT_BLOCK_BYTES_MAX = 14,
    START_BYTES_MAX = 96,
    CALLER_DISTANCE_MAX = 64 << 10,
    CALLED_DISTANCE_MAX = 1 << 10,
    VOTING_WORDS = 8,
};

#define STARTS_WITH(code, bytes) (memcmp(code, bytes, sizeof(bytes) - 1) == 0)

static uint32_t step_of(uint32_t address)
{
    return arm_is_thumb(address) ? HALFWORD : WORD;
}

uint32_t arm_call_before(struct arm_text *text, uint32_t return_address,
                         struct arm_instruction *call)
{
    const uint32_t step = step_of(return_address);
    for (uint32_t length = step; length <= 2 * step; length += step) {
        arm_text_peek(text, return_address - length, call);
        if (call->flow == ARM_CALL && call->length == length)
            return return_address - length;
    }
    return 0;
}

/* A function may begin just after a constant, whose upper half is often that of a negative number.
 * So this errs on the side of a beginning. */
static bool is_second_half(struct arm_text *text, uint32_t address)
{
    return arm_text_halfword(text, address) < FIRST_WIDE &&
           arm_text_halfword(text, address - HALFWORD) < 0xff00 &&
           arm_text_is_second_half(text, address);
}

static bool is_push(struct arm_text *text, uint32_t address)
{
    const uint32_t word = arm_text_word(text, address), half = word & 0xffff;
    if (arm_is_thumb(address) ? (half & 0xfe00) != 0xb400 && (half & 0xe80f) != 0xe80d
                              : (word & 0xf00f0000) != 0xe00d0000)
        return false;
    struct arm_instruction instruction;
    arm_text_peek(text, address, &instruction);
    return arm_pushed_bytes(&instruction) != 0 && instruction.transfer.count > 0 &&
           !instruction.transfer.is_load && !is_second_half(text, address);
}

/* A function may first put its arguments beside those that came on the stack. One that follows APCS
 * copies the stack pointer. */
static bool may_precede_push(const struct arm_instruction *instruction)
{
    const uint32_t pushed = arm_pushed_bytes(instruction);
    const size_t count = instruction->transfer.count;
    if (pushed == 0)
        return instruction->copy.is_present && instruction->copy.to == ARM_IP &&
               instruction->copy.from == ARM_SP && count == 0;
    return pushed <= ARGUMENT_BYTES_MAX && instruction->conditional_bytes == 0 &&
           (count == 0 || instruction->transfer.registers[count - 1] < 4);
}

uint32_t arm_prologue_before(struct arm_text *text, uint32_t address, uint32_t lowest)
{
    const uint32_t step = step_of(address);
    for (; address >= MAXIMUM(lowest, step); address -= step) {
        if (!is_push(text, address))
            continue;
        uint32_t start = address;
        for (uint32_t back = step; back <= PRELUDE_BYTES_MAX; back += step) {
            struct arm_instruction instruction;
            arm_text_peek(text, address - back, &instruction);
            if (may_precede_push(&instruction) && !is_second_half(text, address - back) &&
                arm_text_runs_to(text, address - back, address))
                start = address - back;
        }
        return start;
    }
    return 0;
}

/* A constant that looks like a push is followed by its upper half. */
uint32_t arm_prologue_after(struct arm_text *text, uint32_t address, uint32_t limit)
{
    for (; address < limit; address += step_of(address)) {
        struct arm_instruction push;
        if (!is_push(text, address))
            continue;
        arm_text_peek(text, address, &push);
        const uint16_t next = arm_text_halfword(text, address + push.length);
        if (arm_pushes_lr(&push) && (push.length == WORD || (next > 0xff && next < 0xff00)))
            break;
    }
    return address;
}

uint32_t arm_called_before(struct arm_text *text, uint32_t address)
{
    const uint32_t back = MINIMUM(address - text->start, (uint32_t)CALLER_DISTANCE_MAX);
    const uint32_t ahead = MINIMUM(text->limit - address, (uint32_t)CALLER_DISTANCE_MAX);
    uint32_t entry = 0;
    for (uint32_t at = address - back / WORD * WORD; at < address + ahead; at += step_of(at)) {
        const uint32_t word = arm_text_word(text, at);
        if (arm_is_thumb(at) ? (word & 0xd000f800) != 0xd000f000 : word >> 24 != 0xeb)
            continue;
        struct arm_instruction call;
        arm_text_peek(text, at, &call);
        if (address - call.target <= CALLED_DISTANCE_MAX)
            entry = MAXIMUM(entry, call.target);
    }
    return entry;
}

bool arm_is_in_conditional_epilogue(struct arm_text *text, uint32_t address)
{
    const uint32_t step = step_of(address);
    const uint32_t reach = arm_is_thumb(address) ? IT_BLOCK_BYTES_MAX : ARM_WINDOW_BYTES;
    for (uint32_t back = step; back <= reach; back += step) {
        struct arm_instruction instruction;
        arm_text_peek(text, address - back, &instruction);
        if (instruction.conditional_bytes <= back ||
            !arm_text_runs_to(text, address - back, address))
            continue;
        for (uint32_t at = address - back; at < address; at += instruction.length) {
            arm_text_peek(text, at, &instruction);
            if (arm_writes(&instruction, ARM_SP))
                return true;
        }
    }
    return false;
}

/* mov r7, #NUMBER; svc 0, in each encoding. 0 if it is anything else. */
static unsigned system_call_number(const uint8_t code[8])
{
    if (STARTS_WITH(code + 1, "\x70\xa0\xe3\x00\x00\x00\xef") ||
        STARTS_WITH(code + 1, "\x27\x00\xdf"))
        return code[0];
    /* The kernel's own stub has the call in the older convention too. */
    if (STARTS_WITH(code + 1, "\x70\xa0\xe3") && code[4] == code[0] &&
        STARTS_WITH(code + 5, "\x00\x90\xef"))
        return code[0];
    return STARTS_WITH(code, "\x4f\xf0") && STARTS_WITH(code + 3, "\x07\x00\xdf") ? code[2] : 0;
}

/* _start clears r11 and lr, as the ABI asks of a first frame. A thread exits after its call. */
bool arm_is_outermost(struct arm_text *text, uint32_t address)
{
    enum { EXIT = 1 };
    struct arm_instruction instruction;
    arm_text_peek(text, address, &instruction);
    if (instruction.flow == ARM_CALL &&
        system_call_number(arm_text_bytes(text, (address & ~1U) + instruction.length)) == EXIT)
        return true;
    for (uint32_t back = 0; back <= START_BYTES_MAX; back += step_of(address)) {
        const uint8_t *const code = arm_text_bytes(text, (address & ~1U) - back);
        if (STARTS_WITH(code, "\x4f\xf0\x00\x0b\x4f\xf0\x00\x0e") ||
            STARTS_WITH(code, "\x00\xb0\xa0\xe3\x00\xe0\xa0\xe3"))
            return arm_text_runs_to(text, address - back, address);
    }
    return false;
}

/* movs r0, r4; bne setcontext; b exit */
bool arm_is_context_end(struct arm_text *text, uint32_t address)
{
    return arm_text_word(text, address) == 0xe1b00004 &&
           arm_text_word(text, address + WORD) >> 24 == 0x1a &&
           arm_text_word(text, address + 2 * WORD) >> 24 == 0xea;
}

enum arm_signal_return arm_signal_return(const uint8_t code[8])
{
    enum { SIGRETURN = 119, RT_SIGRETURN = 173 };
    const unsigned number = system_call_number(code);
    return number == SIGRETURN      ? ARM_SIGRETURN
           : number == RT_SIGRETURN ? ARM_RT_SIGRETURN
                                    : ARM_NO_SIGRETURN;
}

/* Four words in a row with one condition, as in memset. */
static bool is_in_conditional_run(struct arm_text *text, uint32_t address)
{
    const uint32_t condition = arm_text_word(text, address) >> 28;
    bool is_same = condition > 0 && condition < 4;
    for (uint32_t back = WORD; is_same && back < 4 * WORD; back += WORD)
        is_same = arm_text_word(text, address - back) >> 28 == condition;
    return is_same;
}

/* Most ARM instructions begin with the condition "always" and an opcode that in Thumb would be a
 * jump. Branches, conditions, floating point and vectors may look the same in both. */
struct arm_look arm_look_at(struct arm_text *text, uint32_t address)
{
    int for_arm = 0, for_thumb = 0;
    for (int i = -VOTING_WORDS; i <= VOTING_WORDS; i++) {
        const uint32_t at = address + (uint32_t)i * WORD, top = arm_text_word(text, at) >> 24;
        const int weight = 1 + VOTING_WORDS - abs(i);
        if ((top >= 0xe1 && top <= 0xe5) || is_in_conditional_run(text, at))
            for_arm += weight;
        else if (top < 0xe0)
            for_thumb += weight;
    }
    return (struct arm_look){for_thumb > 4 * for_arm, for_arm == 0 || for_arm > for_thumb};
}
