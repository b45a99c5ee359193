#include "collector/gather/perf/stack.h"

#include "collector/gather/compose.h"
#include "collector/gather/remote/remote.h"
#include "collector/gather/workspace.h"
#include "collector/unwind/perf_registers.h"

#include <string.h>

enum { POPPED_BYTES = 128 };

struct sample_record {
    struct perf_event_header header;
    struct record_origin origin;
    uint64_t chain_count;
    uint64_t chain[]; /* the kernel's and the program's, and then a struct user_state */
};

struct user_state {
    uint64_t abi; /* the rest is there only if this is not PERF_SAMPLE_REGS_ABI_NONE */
    uint64_t registers[REGISTER_COUNT];
    uint64_t room;
    uint8_t stack[]; /* and after `room` bytes, how many of them were copied */
};

static void put_back(uint8_t popped[POPPED_BYTES], int64_t frame_above_sp, int16_t offset,
                     uint64_t value)
{
    const int64_t place = POPPED_BYTES + frame_above_sp + offset;
    if (offset != SAVED_UNCHANGED && offset != SAVED_NOWHERE && place >= 0 &&
        place + (int64_t)sizeof value <= POPPED_BYTES)
        memcpy(popped + place, &value, sizeof value);
}

/* The copy begins at the stack pointer. In an epilogue, tables still place a register that has
 * been popped below that, and its value is the one in the register. */
static struct stack_copy remake_popped(struct unwinder *unwinder, const struct raw_stack *stack,
                                       uint8_t popped[POPPED_BYTES])
{
    const uint64_t *const values = stack->cursor.registers.values;
    const struct placement *const placement =
        address_space_find(&unwinder->space, values[REGISTER_PC], stack->generation);
    const struct rule rule = placement
                                 ? unwinder_rule(unwinder, placement, values[REGISTER_PC], true)
                                 : (struct rule){0};
    if (rule.kind != RULE_FRAME || rule.base != REGISTER_SP)
        return (struct stack_copy){0};
    put_back(popped, rule.frame_offset, rule.fp_offset, values[REGISTER_FP]);
    put_back(popped, rule.frame_offset, rule.extra_offset, values[REGISTER_EXTRA]);
    return (struct stack_copy){values[REGISTER_SP] - POPPED_BYTES, POPPED_BYTES, popped, false};
}

static void find_user_chain(const struct sample_record *sample, struct raw_stack *stack)
{
    for (uint64_t i = 0; i < sample->chain_count && !stack->chain; i++)
        if (sample->chain[i] == PERF_CONTEXT_USER) {
            stack->chain = &sample->chain[i + 1];
            stack->chain_count = (uint32_t)(sample->chain_count - i - 1);
        }
}

void stack_read_kernel(const struct ring_record *record, struct kernel_stack *stack)
{
    const struct sample_record *const sample = (const void *)record->header;
    kernel_stack_read(stack, sample->chain, sample->chain_count);
}

bool stack_compose(struct target *target, const struct ring_record *record, struct sample *result)
{
    const struct sample_record *const whole = (const void *)record->header;
    const struct user_state *const sample = (const void *)&whole->chain[whole->chain_count];
    if (sample->abi == BY_WORD_SIZE(PERF_SAMPLE_REGS_ABI_32, PERF_SAMPLE_REGS_ABI_64))
        unjoined_explain_word_size(target, PROFILE_CPU);
    if (sample->abi != BY_WORD_SIZE(PERF_SAMPLE_REGS_ABI_64, PERF_SAMPLE_REGS_ABI_32) ||
        sample->room == 0) {
        compose_marker(target, MARKER_UNSAMPLED, 0, 0,
                       target->gatherer->workspace->composition.frames, result);
        return false;
    }
    struct unwinder *const unwinder = &target->unwinder;
    const struct target_thread *const thread =
        thread_table_find(&target->threads, (pid_t)whole->origin.tid);
    struct raw_stack stack = {.end = WALK_MISS,
                              .tid = thread ? thread->inner_tid : 0,
                              .generation = unwinder_generation(unwinder),
                              .time_ns = record->time_ns,
                              .cursor.interrupted = true};
    registers_from_perf(&stack.cursor.registers, sample->registers);
    unwinder_complete_pc(unwinder, &stack);
    find_user_chain(whole, &stack);
    const uint64_t sp = stack.cursor.registers.values[REGISTER_SP];
    uint64_t size;
    memcpy(&size, sample->stack + sample->room, sizeof size);
    uint8_t popped[POPPED_BYTES] = {0};
    stack.copies[0] = (struct stack_copy){sp, size, sample->stack, size == sample->room};
    stack.copies[1] = remake_popped(unwinder, &stack, popped);
    stack.cursor.root = target->main_root - sp <= size ? target->main_root : 0;

    /* A copy also ends at a page that is not in memory, and at the top of an alternate stack. */
    compose_stack(target, &stack, result);
    frame_t *const last = &target->gatherer->workspace->composition.frames[result->frame_count - 1];
    if (*last == frame_marker(MARKER_UNREADABLE_STACK)) {
        *last = frame_marker(MARKER_TRUNCATED);
        unwinder->counters->values[COUNTER_UNREADABLE_STACK]--;
        unwinder->counters->values[COUNTER_STACKS_TRUNCATED]++;
    }
    return true;
}
