#include "collector/unwind/mending.h"

#include "collector/unwind/code_rules.h"
#include "collector/unwind/untabled.h"
#include "collector/unwind/unwinder_rules.h"

static const struct placement *find_module(const struct unwinder *unwinder, uint64_t address,
                                           uint32_t generation)
{
    const struct placement *const placement =
        address_space_find(&unwinder->space, address, generation);
    return placement && placement->is_elf && !placement->gone ? placement : NULL;
}

/* A signal's frame is listed under the address that was planted for it. */
static bool is_signal_frame(struct unwinder *unwinder, uint32_t generation, uint64_t address)
{
    const struct placement *const placement = find_module(unwinder, address, generation);
    uint8_t code[CODE_WINDOW_BYTES];
    return placement && unwinder_read(unwinder, placement, address, code, sizeof code) &&
           arch_is_signal_return(code);
}

static bool last_was_interrupted(struct unwinder *unwinder, uint32_t generation,
                                 const struct walk *walk)
{
    return walk->count == 1 ||
           is_signal_frame(unwinder, generation, walk->addresses[walk->count - 2]);
}

static bool is_return_address(struct unwinder *unwinder, uint32_t generation,
                              const struct cursor *cursor)
{
    const struct placement *const placement =
        address_space_find(&unwinder->space, cursor_address(cursor), generation);
    uint64_t target;
    return placement && (!placement->is_elf ||
                         untabled_follows_call(unwinder, placement,
                                               cursor->registers.values[REGISTER_PC], &target));
}

static bool is_same_frame(const struct rule *one, const struct rule *other)
{
    return one->base == other->base && one->frame_offset == other->frame_offset;
}

bool mending_rewind(struct unwinder *unwinder, uint32_t generation, struct walk *walk,
                    struct mending *mending)
{
    const uint64_t address = walk->count > 0 ? walk->addresses[walk->count - 1] : 0;
    const struct placement *const placement = find_module(unwinder, address, generation);
    if (!placement || arch_code_rules || walk->cursor.guessed || walk->cursor.interrupted ||
        address == cursor_address(&walk->cursor) ||
        is_return_address(unwinder, generation, &walk->cursor))
        return false;
    const bool interrupted = last_was_interrupted(unwinder, generation, walk);
    /* A child's handler may have followed an inherited rule, which its own cache lacks. */
    struct rule followed = unwinder_rule(unwinder, placement, address, interrupted);
    const uint64_t next = address + !interrupted;
    uint64_t target;
    if (followed.kind != RULE_FRAME ||
        (!interrupted && !untabled_follows_call(unwinder, placement, next, &target)))
        return false;
    const struct rule proven =
        untabled_proven_rule(unwinder, placement, next, interrupted, NULL, NULL);
    if (proven.kind != RULE_FRAME)
        return false;
    /* The rule may have been mended for an earlier sample, while this one was waiting. */
    if (is_same_frame(&followed, &proven))
        followed = unwinder_tabled_rule(unwinder, placement, address);
    if (followed.kind != RULE_FRAME || followed.base != REGISTER_SP ||
        is_same_frame(&followed, &proven))
        return false;

    uint64_t *const values = walk->cursor.registers.values;
    values[REGISTER_PC] = next;
    values[REGISTER_SP] -= (uint64_t)followed.frame_offset;
    if (followed.fp_offset != SAVED_UNCHANGED)
        values[REGISTER_FP] = 0;
    if (followed.extra_offset != SAVED_UNCHANGED)
        values[REGISTER_EXTRA] = 0;
    walk->cursor.interrupted = interrupted;
    walk->count--;
    *mending = (struct mending){proven, next, interrupted};
    return true;
}

bool mending_is_needed(struct unwinder *unwinder, uint32_t generation, const struct walk *walk)
{
    struct walk rewound = *walk;
    struct mending mending;
    return mending_rewind(unwinder, generation, &rewound, &mending);
}

struct learner {
    struct unwinder *unwinder;
    const struct placement *placement;
};

static void receive_rule(void *context, uint64_t start, uint64_t limit, const struct rule *rule)
{
    const struct learner *const learner = context;
    unwinder_teach(learner->unwinder, learner->placement, start, limit, rule);
}

void mending_teach(struct unwinder *unwinder, uint32_t generation, const struct mending *mending)
{
    const uint64_t address = mending->next - !mending->interrupted;
    struct learner learner = {unwinder, find_module(unwinder, address, generation)};
    if (!learner.placement)
        return;
    /* This also makes threads drop their copies of the wrong rule. */
    rule_cache_forget(&unwinder->space.rules, address, address + 1);
    untabled_proven_rule(unwinder, learner.placement, mending->next, mending->interrupted,
                         receive_rule, &learner);
    receive_rule(&learner, address, address + 1, &mending->rule);
}

bool mending_find_root(struct unwinder *unwinder, uint32_t generation, struct walk *walk)
{
    const uint64_t next = walk->count > 0 ? walk->addresses[walk->count - 1] + 1 : 0;
    const struct placement *const placement = find_module(unwinder, next, generation);
    uint64_t target;
    if (!placement || arch_code_rules || walk->cursor.root != 0 || walk->cursor.guessed ||
        last_was_interrupted(unwinder, generation, walk) ||
        is_signal_frame(unwinder, generation, next - 1) ||
        untabled_follows_call(unwinder, placement, next, &target) ||
        (unwinder_tabled_function(unwinder, placement, next) != next &&
         !untabled_only_ends(unwinder, placement, next)))
        return false;
    walk->addresses[walk->count - 1] = next;
    return true;
}
