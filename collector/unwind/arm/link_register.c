/* The leaf's caller saved its own return address, and the call before that address names it. So
 * each return address on the stack is tried in turn: the function that was called there must have
 * a call that leads to the leaf, at which its rule puts its return address in that very place. */
#include "collector/unwind/link_register.h"

#include "collector/unwind/arm/landmarks.h"
#include "collector/unwind/arm/module.h"

enum {
    WORD = sizeof(uint32_t),
    SEARCH_BYTES_MAX = 64 << 10,
    LEAF_BYTES_MAX = 64 << 10,
    FUNCTIONS_MAX = 8,
    CALLS_MAX = 256,
    STUB_INSTRUCTIONS_MAX = 6,
};

struct search {
    struct copy_walk *at;
    uint32_t pc;     /* in the leaf */
    uint64_t sp;     /* its caller's */
    bool named_only; /* or also calls through a pointer */
};

/* One function, and those of its calls that fit the stack. */
struct reading {
    struct placed_module placed;
    uint32_t pc;   /* in the leaf */
    int64_t depth; /* of the return address, from the stack pointer at the call */
    bool has_pc;
    size_t call_count;
    uint32_t calls[CALLS_MAX]; /* their return addresses */
};

static bool open_at(struct placed_module *placed, const struct copy_walk *at, uint32_t address)
{
    const struct placement *const placement =
        address_space_find(&at->unwinder->space, address, at->stack->generation);
    if (placement)
        placed_module_open(placed, at->unwinder, placement, address);
    return placement;
}

/* Where a PLT stub leads, or else the address itself. A stub adds up its slot's address in ip. */
static uint32_t past_stub(const struct copy_walk *at, struct arm_text *text, uint32_t address)
{
    struct arm_instruction instruction;
    uint32_t next = address, slot = 0, target;
    for (int i = 0; i < STUB_INSTRUCTIONS_MAX; i++) {
        arm_text_peek(text, next, &instruction);
        next = instruction.flow == ARM_JUMP ? instruction.target : next + instruction.length;
        if (instruction.flow == ARM_JUMP && instruction.conditional_bytes == 0)
            continue;
        if (!arm_writes(&instruction, ARM_IP))
            break;
        slot = instruction.copy.is_present ? slot + (uint32_t)instruction.copy.offset
                                           : instruction.constant;
        if (instruction.flow == ARM_LEAVE &&
            process_read(at->unwinder->space.memory, slot, &target, WORD) == WORD)
            return target;
    }
    return address;
}

/* The function that was called, or 0 if no call names one. */
static uint32_t called_before(const struct copy_walk *at, uint32_t return_address)
{
    struct placed_module placed;
    struct arm_instruction call;
    return open_at(&placed, at, return_address) &&
                   arm_call_before(&placed.module.text, return_address, &call) && call.target != 0
               ? past_stub(at, &placed.module.text, call.target)
               : 0;
}

static void receive(void *context, const struct arm_learned *learned)
{
    struct reading *const reading = context;
    const struct rule *const rule = &learned->rule;
    reading->has_pc |= learned->address == reading->pc;
    if (learned->return_address != 0 && rule->base == REGISTER_SP &&
        (int64_t)rule->frame_offset + rule->return_offset == reading->depth &&
        reading->call_count < CALLS_MAX)
        reading->calls[reading->call_count++] = learned->return_address;
}

static void read_function(const struct copy_walk *at, uint32_t entry, struct reading *reading)
{
    reading->has_pc = false;
    reading->call_count = 0;
    if (entry == 0 || at->unwinder->instructions_left == 0 || !open_at(&reading->placed, at, entry))
        return;
    reading->placed.module.receive = receive;
    arm_read_function(&reading->placed.module, entry);
    placed_module_close(&reading->placed);
}

/* The return address of the function's call to the leaf, or 0. */
static uint32_t find_call(const struct search *search, uint32_t function, int64_t depth)
{
    struct reading caller = {.depth = depth}, callee = {.pc = search->pc, .depth = -1};
    read_function(search->at, function, &caller);
    for (size_t i = 0; i < caller.call_count; i++) {
        const uint32_t entry = called_before(search->at, caller.calls[i]);
        if (search->pc - entry < LEAF_BYTES_MAX)
            read_function(search->at, entry, &callee);
        if (callee.has_pc || (entry == 0 && !search->named_only))
            return caller.calls[i];
    }
    return 0;
}

static uint32_t try_slots(const struct search *search)
{
    uint64_t word;
    uint32_t link = 0;
    for (uint32_t depth = 0, functions = 0;
         link == 0 && depth < SEARCH_BYTES_MAX && functions < FUNCTIONS_MAX &&
         stack_view_read(&search->at->view, search->sp + depth, &word);
         depth += WORD) {
        const uint32_t function = called_before(search->at, (uint32_t)word);
        functions += function != 0;
        link = function ? find_call(search, function, depth) : 0;
    }
    return link;
}

void arch_recover_link(struct copy_walk *leaf, struct registers *registers)
{
    uint64_t *const values = registers->values;
    struct search search = {leaf, (uint32_t)values[REGISTER_PC],
                            values[REGISTER_SP] + (uint64_t)leaf->rule.frame_offset, true};
    values[REGISTER_LINK] = try_slots(&search);
    search.named_only = false;
    if (values[REGISTER_LINK] == 0)
        values[REGISTER_LINK] = try_slots(&search);
}
