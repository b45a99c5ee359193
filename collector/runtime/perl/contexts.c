/* Walks Perl's contexts. Runs in signal handlers: nothing here calls the C library.
 *
 * There is a stack of contexts for each level, such as a sort or a tied variable's method. A
 * context holds the statement of the code around it, and the innermost statement is the
 * interpreter's. */
#include "collector/runtime/perl/perl.h"

#include "collector/runtime/tracers.h"

enum {
    WORD = sizeof(uint64_t),
    STEPS_MAX = 1 << 13,
};

struct scratch {
    struct perl_walk walk;
    uint32_t steps;
    uint64_t statement; /* of the next call to be found */
    uint64_t level_address;
    uint64_t level[PL_LEVEL_BYTES / WORD];
    uint64_t context[PL_CONTEXT_BYTES / WORD];
};

_Static_assert(sizeof(struct scratch) <= TRACE_SCRATCH_BYTES, "a trace has so much");

/* A context alone does not tell all about the call within it. */
static void correct_callee(struct perl_call *callee, const struct perl_call *caller, bool is_block)
{
    const bool is_called = callee->code == PERL_SUB || callee->code == PERL_FILE;
    /* Until its first statement, code has its caller's. A block need not have any of its own. */
    if (is_called && callee->statement_address == caller->statement_address &&
        (callee->sub_address != caller->sub_address || callee->code == PERL_FILE))
        callee->statement_address = 0;
    /* A call that ends a block has nowhere to return to, just as one that C makes. */
    if (is_block && is_called && callee->level == caller->level)
        callee->is_entry = false;
}

static void add_call(struct scratch *scratch, enum perl_code code, uint64_t sub, bool is_entry,
                     bool is_block)
{
    struct perl_walk *const walk = &scratch->walk;
    struct perl_call call;
    call.code = code;
    call.is_entry = is_entry;
    call.level = scratch->level_address;
    call.sub_address = sub;
    call.statement_address = scratch->statement;
    if (walk->call_count > 0)
        correct_callee(&walk->calls[walk->call_count - 1], &call, is_block);
    if (walk->call_count == PERL_CALLS_MAX)
        perl_name_calls(walk);
    walk->calls[walk->call_count++] = call;
}

/* Returns whether the context is that of a call, and so has its caller's statement. */
static bool take_context(struct scratch *scratch, const uint64_t *context, int32_t index)
{
    const uint8_t flags = (uint8_t)context[0], type = flags & PL_CONTEXT_TYPE_MASK;
    const bool is_sub = type == PL_CONTEXT_OF_SUB || type == PL_CONTEXT_OF_FORMAT;
    const bool is_file = type == PL_CONTEXT_OF_EVAL && !(flags & PL_EVAL_OF_BLOCK);
    const bool is_entry = member_64(context, PL_CONTEXT_RETURN) == 0;
    const uint64_t sub = is_sub ? member_64(context, PL_CONTEXT_SUB) : 0;
    /* One that is being pushed or popped is not to be shown. */
    const bool is_made = index <= (int32_t)member_32(scratch->level, PL_LEVEL_TOP_CALL);
    if (type == PL_CONTEXT_OF_SUB && is_made && flags & PL_SUB_IS_ENCLOSING)
        add_call(scratch, PERL_REGEX_BLOCK, 0, true, true);
    else if (sub != 0 && is_made)
        add_call(scratch, PERL_SUB, sub, is_entry,
                 type == PL_CONTEXT_OF_SUB && flags & PL_SUB_IN_REGEX);
    else if (is_file && is_made)
        add_call(scratch, PERL_FILE, 0, is_entry, false);
    else if (type == PL_CONTEXT_OF_DEFER)
        add_call(scratch, PERL_DEFER_BLOCK, 0, true, true);
    else if (type == PL_CONTEXT_OF_SORT && index == 0 &&
             member_32(scratch->level, PL_LEVEL_TYPE) == PL_LEVEL_OF_SORT)
        add_call(scratch, PERL_SORT_BLOCK, 0, true, true);
    else
        return is_sub || is_file;
    return true;
}

static bool walk_level(struct scratch *scratch)
{
    struct perl_walk *const walk = &scratch->walk;
    struct pprofd_trace *const trace = walk->trace;
    uint64_t *const context = scratch->context;
    if (trace->read(trace, scratch->level_address, scratch->level, sizeof scratch->level) < 0)
        return false;
    const uint64_t contexts = member_64(scratch->level, PL_LEVEL_CONTEXTS);
    const int32_t top = (int32_t)member_32(scratch->level, PL_LEVEL_TOP);
    for (int32_t index = top; index >= 0; index--) {
        if (walk->result != PPROFD_TRACE_SUCCESS)
            return true;
        if (++scratch->steps >= STEPS_MAX ||
            trace->read(trace, contexts + (uint64_t)index * PL_CONTEXT_BYTES, context,
                        sizeof scratch->context) < 0)
            return false;
        if (take_context(scratch, context, index))
            scratch->statement = member_64(context, PL_CONTEXT_CALLER);
    }
    /* The main program is a block. Other threads, and BEGIN and END, start with a call. */
    if (top >= 0 && member_64(scratch->level, PL_LEVEL_OUTER) == 0 &&
        (context[0] & PL_CONTEXT_TYPE_MASK) == PL_CONTEXT_OF_BLOCK)
        add_call(scratch, PERL_MAIN_PROGRAM, 0, true, false);
    return true;
}

enum pprofd_trace_result perl_trace(const struct perl_load *load, struct note_slot *notes,
                                    struct pprofd_trace *trace)
{
    struct perl_position position;
    if (!perl_find_position(load, trace, &position))
        return PPROFD_TRACE_FAILURE;
    if (position.level == 0)
        return PPROFD_TRACE_EMPTY;

    struct scratch *const scratch = trace->scratch;
    struct perl_walk *const walk = &scratch->walk;
    walk->load = load;
    walk->notes = notes;
    walk->trace = trace;
    walk->result = PPROFD_TRACE_SUCCESS;
    walk->call_count = 0;
    scratch->steps = 0;
    scratch->statement = position.statement;
    scratch->level_address = position.level;
    while (scratch->level_address != 0 && walk->result == PPROFD_TRACE_SUCCESS &&
           ++scratch->steps < STEPS_MAX && walk_level(scratch))
        scratch->level_address = member_64(scratch->level, PL_LEVEL_OUTER);
    perl_name_calls(walk);
    if (walk->result != PPROFD_TRACE_SUCCESS)
        return walk->result;
    return scratch->level_address != 0 ? PPROFD_TRACE_FAILURE
           : trace->count > 0          ? PPROFD_TRACE_SUCCESS
                                       : PPROFD_TRACE_EMPTY;
}
