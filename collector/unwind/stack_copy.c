#include "collector/unwind/stack_copy.h"

#include <string.h>

enum {
    WORD = sizeof(uintptr_t),
    UNIT = sizeof(uint64_t), /* of a copy, as a channel holds it */
    /* A context, the floating-point registers and perhaps a siginfo. */
    SIGNAL_FRAME_BYTES_MIN = MINIMUM(sizeof(ucontext_t), 896),
    OWN_COPY_BYTES_MAX = STACK_COPY_BYTES_MAX / 5 * 4,
    OTHER_COPY_BYTES_MAX = STACK_COPY_BYTES_MAX - OWN_COPY_BYTES_MAX,
};

_Static_assert((int)REGISTER_COUNT <= (int)RECORD_REGISTERS, "a record holds every register");

static bool is_within(struct stack_bounds bounds, uint64_t address)
{
    return address >= bounds.low && address < bounds.high;
}

/* Goes on past the pages that cannot be read. */
static size_t read_across_holes(struct process_memory memory, uint64_t start, uint8_t *bytes,
                                size_t done, size_t size)
{
    while (done < size) {
        const size_t hole = MINIMUM(PAGE_BYTES_MIN - (start + done) % PAGE_BYTES_MIN, size - done);
        memset(bytes + done, 0, hole);
        done += hole;
        done += done < size ? process_read(memory, start + done, bytes + done, size - done) : 0;
    }
    return done;
}

static struct stack_copy copy_from(struct process_memory memory, struct stack_bounds bounds,
                                   uint64_t sp, uint8_t *bytes, size_t room)
{
    const uint64_t whole = is_within(bounds, sp) ? bounds.high - sp / UNIT * UNIT : UINT64_MAX;
    const size_t wanted = MINIMUM(whole, room - RED_ZONE_BYTES);
    size_t below = RED_ZONE_BYTES;
    size_t size = process_read(memory, sp / UNIT * UNIT - below, bytes, below + wanted);
    if (size == 0) {
        below = 0;
        size = process_read(memory, sp / UNIT * UNIT, bytes, wanted);
    }
    const uint64_t start = sp / UNIT * UNIT - below;
    if (size > 0 && is_within(bounds, sp))
        size = read_across_holes(memory, start, bytes, size, below + wanted);
    return (struct stack_copy){start, size / UNIT * UNIT, bytes,
                               size == below + wanted && wanted < whole};
}

static uint64_t word_at(const struct stack_copy *copy, size_t offset)
{
    uintptr_t word;
    memcpy(&word, copy->bytes + offset, sizeof word);
    return word;
}

/* In a handler on an alternate stack, a signal frame records that very stack, and a stack pointer
 * outside it. Returns that pointer, or 0, and ends the copy where the alternate stack does. A frame
 * that records no stack must lead to the thread's own. */
static uint64_t find_interrupted_sp(struct stack_copy *copy, uint64_t sp, struct stack_bounds own)
{
    const size_t sp_offset = arch_context_offset(REGISTER_SP);
    for (size_t at = sp / UNIT * UNIT - copy->start; at + sp_offset + WORD <= copy->size;
         at += UNIT) {
        const uint64_t low = word_at(copy, at + offsetof(ucontext_t, uc_stack.ss_sp));
        const struct stack_bounds alternate = {
            low, low + word_at(copy, at + offsetof(ucontext_t, uc_stack.ss_size))};
        const uint64_t interrupted = word_at(copy, at + sp_offset);
        if (arch_context_lacks_stack(word_at(copy, at + offsetof(ucontext_t, uc_flags))) &&
            is_within(own, interrupted))
            return interrupted;
        if (low != 0 && word_at(copy, at + offsetof(ucontext_t, uc_link)) == 0 &&
            is_within(alternate, sp) &&
            is_within(alternate, copy->start + at + SIGNAL_FRAME_BYTES_MIN) &&
            alternate.high - (copy->start + at) < SIGNAL_FRAME_BYTES_MAX && interrupted != 0 &&
            !is_within(alternate, interrupted)) {
            copy->cut &= alternate.high > copy->start + copy->size;
            copy->size = MINIMUM(copy->size, (alternate.high - copy->start) / UNIT * UNIT);
            return interrupted;
        }
    }
    return 0;
}

void stack_copy_take(struct process_memory memory, struct stack_bounds bounds,
                     struct cursor *cursor, struct stack_copy copies[STACK_COPIES_MAX],
                     uint8_t bytes[STACK_COPY_BYTES_MAX])
{
    uint64_t sp = cursor->registers.values[REGISTER_SP];
    const bool elsewhere = bounds.high != 0 && !is_within(bounds, sp);
    copies[0] =
        copy_from(memory, bounds, sp, bytes, elsewhere ? OTHER_COPY_BYTES_MAX : OWN_COPY_BYTES_MAX);
    for (size_t i = 1; i < STACK_COPIES_MAX; i++)
        copies[i] = (struct stack_copy){0};
    const uint64_t interrupted =
        is_within(bounds, sp) ? 0 : find_interrupted_sp(&copies[0], sp, bounds);
    if (interrupted != 0) {
        const size_t used = copies[0].size;
        sp = interrupted;
        copies[1] = copy_from(memory, bounds, sp, bytes + used, STACK_COPY_BYTES_MAX - used);
    } else if (copies[0].cut && is_within(bounds, sp)) {
        copies[1] = copy_from(memory, bounds, bounds.high - ROOT_END_BYTES, bytes + copies[0].size,
                              OTHER_COPY_BYTES_MAX);
    }
    cursor->root = is_within(bounds, sp) ? bounds.high : 0;
}

bool stack_copies_read(const struct stack_copy copies[STACK_COPIES_MAX], uint64_t address,
                       uint64_t *word)
{
    for (const struct stack_copy *copy = copies; copy < copies + STACK_COPIES_MAX; copy++)
        if (copy->size >= WORD && address - copy->start <= copy->size - WORD) {
            *word = word_at(copy, address - copy->start);
            return true;
        }
    return false;
}

void unfinished_read(const struct unfinished *rest, const uint8_t *bytes, struct cursor *cursor,
                     struct stack_copy copies[STACK_COPIES_MAX])
{
    *cursor = (struct cursor){
        .root = rest->root, .interrupted = rest->interrupted != 0, .guessed = rest->guessed != 0};
    memcpy(cursor->registers.values, rest->registers, sizeof cursor->registers.values);
    for (size_t i = 0; i < STACK_COPIES_MAX; bytes += rest->copies[i++].size)
        copies[i] = (struct stack_copy){rest->copies[i].start, rest->copies[i].size, bytes,
                                        rest->copies[i].cut != 0};
}
