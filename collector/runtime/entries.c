#include "collector/runtime/entries.h"

static bool is_entry(const struct pprofd_frame *frame)
{
    return (uintptr_t)frame->stack_address & ENTRY_BIT;
}

/* The native frame that holds an address, if that is leafward of `limit`; or else `limit`. */
static uint32_t lower_limit(const struct native_stack *native, uint32_t limit, uint64_t address)
{
    for (uint32_t place = 0; place < limit && place + 1 < native->count; place++)
        if (address >= native->pointers[place] && address < native->pointers[place + 1])
            return place;
    return limit;
}

/* The root end is the steady one. At the leaf, an entry is pushed before its loop is called, and
 * stays between the calls of a sort's comparison. */
static size_t place_from_root(struct pprofd_frame *frames, size_t count,
                              const struct native_stack *native)
{
    uint32_t limit = native->count;
    bool is_paired = false;
    for (size_t i = count; i-- > 0;) {
        if (!is_entry(&frames[i]))
            continue;
        limit = lower_limit(native, limit, (uintptr_t)frames[i].stack_address & ~ENTRY_BIT);
        while (limit > 0 && !native->is_loop[limit - 1])
            limit--;
        if (i == 0 && limit == 0 && is_paired)
            return 1;
        is_paired = limit > 0;
        limit -= is_paired;
        frames[i].stack_address = pointer_to(native->pointers[limit]);
    }
    return 0;
}

static void place_from_leaf(struct pprofd_frame *frames, size_t count,
                            const struct native_stack *native)
{
    uint32_t place = 0;
    for (size_t i = 0; i < count; i++) {
        if (!is_entry(&frames[i]))
            continue;
        while (place < native->count && !native->is_loop[place])
            place++;
        frames[i].stack_address =
            place < native->count ? pointer_to(native->pointers[place++]) : PLACED_AT_ROOT;
    }
}

size_t entries_place(struct pprofd_frame *frames, size_t count, const struct native_stack *native,
                     bool is_whole)
{
    if (count > 0 && !frames[count - 1].stack_address)
        frames[count - 1].stack_address = entry_mark(0);
    if (is_whole && native->count > 0)
        return place_from_root(frames, count, native);
    place_from_leaf(frames, count, native);
    return 0;
}
