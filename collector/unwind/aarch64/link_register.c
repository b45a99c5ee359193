/* The leaf's caller saved its own return address, and the call before that address names it. So
 * each return address on the stack is tried in turn: the function that was called there must have
 * a call to the leaf, at which its rule puts its return address in that very place. */
#include "collector/unwind/link_register.h"

#include "collector/unwind/function_range.h"
#include "collector/unwind/sleeper_arch.h"

enum {
    WORD = sizeof(uint64_t),
    INSTRUCTION_BYTES = 4,
    SEARCH_BYTES_MAX = 64 << 10,
    FUNCTION_BYTES_MAX = 64 << 10,
    WRAPPER_BYTES_MAX = 1024,
    FUNCTIONS_MAX = 8,
    TAIL_CALLS_MAX = 4,
    ADRP_PAGE_BITS = 12,
};

#define BTI_C 0xd503245fU

struct search {
    struct copy_walk *at;
    uint64_t leaf;   /* its first address */
    uint64_t sp;     /* its caller's */
    uint64_t slot;   /* where the caller's return address is supposed to be */
    bool named_only; /* or also calls through a pointer or a wrapper */
};

static const struct placement *place(const struct copy_walk *at, uint64_t address)
{
    return address_space_find(&at->unwinder->space, address, at->stack->generation);
}

static bool read_code(const struct copy_walk *at, uint64_t address, void *code, size_t size)
{
    const struct placement *const placement = place(at, address);
    return placement && unwinder_read(at->unwinder, placement, address, code, size);
}

/* Where a PLT stub leads, or else the address itself. */
static uint64_t past_stub(const struct copy_walk *at, uint64_t address)
{
    uint32_t code[3];
    if (!read_code(at, address, code, sizeof code))
        return address;
    const size_t first = code[0] == BTI_C;
    const uint32_t adrp = code[first], load = code[first + 1];
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return address;
    const uint64_t sign = 1 << 20;
    const uint64_t pages = (((adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3)) ^ sign) - sign;
    const uint64_t page = ((address + first * INSTRUCTION_BYTES) >> ADRP_PAGE_BITS) + pages;
    uint64_t target = 0;
    process_read(at->unwinder->space.memory, (page << ADRP_PAGE_BITS) + (load >> 10 & 0xfff) * WORD,
                 &target, sizeof target);
    return arch_code_address(target);
}

/* The function that was called, or 0 if the call does not name it. */
static uint64_t called_before(const struct copy_walk *at, uint64_t return_address)
{
    uint8_t code[CALL_BYTES];
    uint64_t target;
    return return_address % INSTRUCTION_BYTES == 0 &&
                   read_code(at, return_address - CALL_BYTES, code, sizeof code) &&
                   arch_ends_in_call(code, return_address, &target) && target != 0
               ? past_stub(at, target)
               : 0;
}

/* Where a wrapper's code is searched up to; the function itself if it is not known. */
static uint64_t wrapper_limit(const struct copy_walk *at, uint64_t function)
{
    const struct placement *const placement = place(at, function);
    return placement ? MINIMUM(function_range_find(at->unwinder, placement, function).limit,
                               function + WRAPPER_BYTES_MAX)
                     : function;
}

/* 0 unless the instruction is a `b`. */
static uint64_t jump_target(uint32_t instruction, uint64_t address)
{
    const uint64_t sign = 1 << 25;
    return instruction >> 26 == 5
               ? address + (((instruction & 0x3ffffff) ^ sign) - sign) * INSTRUCTION_BYTES
               : 0;
}

/* Whether a function has a jump that could end it in the leaf, as a wrapper's does. */
static bool may_jump_to_leaf(const struct search *search, uint64_t function)
{
    const uint64_t limit = wrapper_limit(search->at, function);
    uint32_t instruction;
    for (uint64_t at = function;
         at < limit && read_code(search->at, at, &instruction, sizeof instruction);
         at += INSTRUCTION_BYTES) {
        const uint64_t target = jump_target(instruction, at);
        if ((instruction & 0xfffffc1f) == 0xd61f0000 || /* br */
            (target != 0 && past_stub(search->at, target) == search->leaf))
            return true;
    }
    return false;
}

static bool calls_leaf(const struct search *search, uint64_t link)
{
    uint8_t code[CALL_BYTES];
    uint64_t target;
    if (!read_code(search->at, link - CALL_BYTES, code, sizeof code) ||
        !arch_ends_in_call(code, link, &target))
        return false;
    if (search->named_only)
        return target != 0 && past_stub(search->at, target) == search->leaf;
    return target == 0 || may_jump_to_leaf(search, past_stub(search->at, target));
}

/* A rule that goes by the frame pointer does not give the frame's size; the prologue may. */
static bool fits(const struct search *search, uint64_t function, const struct rule *rule)
{
    const uint64_t size = search->slot - (uint64_t)rule->return_offset - search->sp;
    uint8_t code[PROLOGUE_BYTES];
    if (rule->kind != RULE_FRAME || rule->base != REGISTER_FP)
        return rule->kind == RULE_FRAME && size == (uint64_t)rule->frame_offset;
    return search->named_only ||
           (read_code(search->at, function, code, sizeof code) && size == arch_frame_size(code));
}

static bool try_function(const struct search *search, uint64_t function,
                         struct registers *registers)
{
    struct unwinder *const unwinder = search->at->unwinder;
    const struct placement *const placement = place(search->at, function);
    if (!placement)
        return false;
    const uint64_t limit = MINIMUM(function_range_find(unwinder, placement, function).limit,
                                   function + FUNCTION_BYTES_MAX);
    for (uint64_t link = function + INSTRUCTION_BYTES; link <= limit; link += INSTRUCTION_BYTES) {
        if (!calls_leaf(search, link))
            continue;
        const struct rule rule = unwinder_rule(unwinder, placement, link - 1, false);
        if (!fits(search, function, &rule))
            continue;
        if (rule.base == REGISTER_FP)
            registers->values[REGISTER_FP] =
                search->slot - (uint64_t)rule.return_offset - (uint64_t)rule.frame_offset;
        registers->values[REGISTER_EXTRA] = link;
        return true;
    }
    return false;
}

/* A function that ends in a jump to another leaves its return address to that one. */
static bool try_tail_calls(const struct search *search, uint64_t function,
                           struct registers *registers)
{
    const uint64_t limit = wrapper_limit(search->at, function);
    uint32_t instruction;
    int tried = 0;
    for (uint64_t at = function; at < limit && tried < TAIL_CALLS_MAX &&
                                 read_code(search->at, at, &instruction, sizeof instruction);
         at += INSTRUCTION_BYTES) {
        const uint64_t target = jump_target(instruction, at);
        const struct placement *const placement = place(search->at, target);
        if (!placement ||
            function_range_find(search->at->unwinder, placement, target).start == function)
            continue;
        tried++;
        if (try_function(search, past_stub(search->at, target), registers))
            return true;
    }
    return false;
}

static bool try_slots(struct search search, struct registers *registers)
{
    uint64_t word;
    int functions = 0;
    for (search.slot = search.sp;
         search.slot < search.sp + SEARCH_BYTES_MAX && functions < FUNCTIONS_MAX &&
         stack_view_read(&search.at->view, search.slot, &word);
         search.slot += WORD) {
        const uint64_t function = called_before(search.at, arch_code_address(word));
        functions += function != 0;
        if (function != 0 && (try_function(&search, function, registers) ||
                              try_tail_calls(&search, function, registers)))
            return true;
    }
    return false;
}

void arch_recover_link(struct copy_walk *leaf, struct registers *registers)
{
    const uint64_t pc = registers->values[REGISTER_PC];
    struct search search = {
        .at = leaf,
        .leaf = function_range_find(leaf->unwinder, leaf->placement, pc).start,
        .sp = registers->values[REGISTER_SP] + (uint64_t)leaf->rule.frame_offset,
        .named_only = true,
    };
    if (search.leaf == 0 || try_slots(search, registers))
        return;
    search.named_only = false;
    try_slots(search, registers);
}
