/* Walks PHP's chain of calls. Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/php/php.h"

#include "collector/runtime/own_stack.h"
#include "collector/runtime/tracers.h"

enum {
    WORD = sizeof(uint64_t),
    STEPS_MAX = 2 * TRACED_FRAMES_MAX,
    DELEGATIONS_MAX = 128,
};

struct scratch {
    struct php_walk walk;
    uint64_t call[PHP_CALL_BYTES / WORD];
    uint64_t delegations[DELEGATIONS_MAX];
};

_Static_assert(sizeof(struct scratch) <= TRACE_SCRATCH_BYTES, "a trace has so much");

static bool read_word(struct pprofd_trace *trace, uint64_t address, uint64_t *word)
{
    return trace->read(trace, address, word, sizeof *word) == 0;
}

uint32_t php_read_api(const struct php_load *load, struct pprofd_trace *reader)
{
    uint64_t table, module, head;
    return read_word(reader, load->symbols[PHP_MODULES] + PHP_TABLE_DATA, &table) &&
                   read_word(reader, table, &module) && read_word(reader, module, &head)
               ? member_32(&head, PHP_MODULE_API)
               : 0;
}

const struct php_layout *php_find_layout(uint32_t api)
{
    for (size_t i = 0; i < COUNT_OF(php_layouts); i++)
        if (php_layouts[i].api == api)
            return &php_layouts[i];
    return NULL;
}

/* Null if it is not there, and valid until the next is read. */
static const uint64_t *read_call(struct scratch *scratch, uint64_t address)
{
    struct pprofd_trace *const trace = scratch->walk.trace;
    return trace->read(trace, address, scratch->call, sizeof scratch->call) == 0 ? scratch->call
                                                                                 : NULL;
}

static struct php_call *add_call(struct php_walk *walk, const uint64_t *words)
{
    if (walk->call_count == PHP_CALLS_MAX)
        php_name_calls(walk);
    struct php_call *const call = &walk->calls[walk->call_count++];
    call->instruction = member_64(words, PHP_CALL_INSTRUCTION);
    call->function_address = member_64(words, PHP_CALL_FUNCTION);
    call->result_address = member_64(words, PHP_CALL_RESULT);
    call->is_top = member_32(words, PHP_CALL_INFO) & PHP_CALL_TOP;
    call->has_arguments = member_32(words, PHP_CALL_ARGUMENT_COUNT) != 0;
    return call;
}

static bool is_generator(const struct php_walk *walk, const uint64_t *call)
{
    uint64_t class, wanted;
    return (member_32(call, PHP_CALL_INFO) & PHP_CALL_TYPE_MASK) == PHP_TYPE_OBJECT &&
           read_word(walk->trace, member_64(call, PHP_CALL_THIS) + PHP_OBJECT_CLASS, &class) &&
           read_word(walk->trace, walk->load->symbols[PHP_GENERATOR_CLASS], &wanted) &&
           class == wanted;
}

/* Under `yield from`, PHP resumes the innermost generator directly, and one call with no function
 * stands for those that wait for it. They lead from the outermost inwards. */
static bool add_delegations(struct scratch *scratch, uint64_t generator)
{
    struct php_walk *const walk = &scratch->walk;
    size_t count = 0;
    for (uint64_t next;; generator = next) {
        if (!read_word(walk->trace, generator + PHP_GENERATOR_DELEGATE, &next))
            return false;
        if (next == 0)
            break;
        if (count == DELEGATIONS_MAX ||
            !read_word(walk->trace, generator + PHP_GENERATOR_CALL, &scratch->delegations[count++]))
            return false;
    }
    while (count > 0) {
        const uint64_t *const call = read_call(scratch, scratch->delegations[--count]);
        if (!call)
            return false;
        if (walk->call_count > 0)
            walk->calls[walk->call_count - 1].is_top = false;
        add_call(walk, call);
    }
    return true;
}

/* Returns whether the calls led to the first. */
static bool walk_calls(struct scratch *scratch, uint64_t address)
{
    struct php_walk *const walk = &scratch->walk;
    for (int step = 0; address != 0 && walk->result == PPROFD_TRACE_SUCCESS; step++) {
        const uint64_t *const call = step < STEPS_MAX ? read_call(scratch, address) : NULL;
        if (!call)
            return false;
        address = member_64(call, PHP_CALL_PREVIOUS);
        if (member_64(call, PHP_CALL_FUNCTION) != 0)
            add_call(walk, call);
        else if (is_generator(walk, call) &&
                 !add_delegations(scratch, member_64(call, PHP_CALL_THIS)))
            return false;
    }
    return true;
}

/* A program that embeds PHP may have set nowhere to bail out to. Its first thread is assumed. */
static bool runs_php(const struct pprofd_trace *trace, uint64_t bailout)
{
    return is_on_own_stack(trace, bailout ? bailout : UINT64_MAX);
}

/* The loop keeps the call and its instruction in two neighbouring registers, and stores the
 * instruction only before something that may need it. */
static uint64_t instruction_in_registers(const struct pprofd_registers *registers, uint64_t call)
{
    static const uint8_t call_registers[] = {14 /* on x86-64 */, 27 /* on AArch64 */};
    for (size_t i = 0; i < COUNT_OF(call_registers); i++)
        if (registers->general[call_registers[i]] == call)
            return registers->general[call_registers[i] + 1];
    return 0;
}

enum pprofd_trace_result php_trace(const struct php_load *load, const struct php_layout *layout,
                                   struct note_slot *notes, struct pprofd_trace *trace)
{
    struct scratch *const scratch = trace->scratch;
    struct php_walk *const walk = &scratch->walk;
    const uint64_t globals = load->symbols[PHP_GLOBALS];
    uint64_t any;
    if (!layout)
        return read_word(trace, globals, &any) ? PPROFD_TRACE_EMPTY : PPROFD_TRACE_FAILURE;
    const struct pprofd_range members[] = {{globals + PHP_GLOBALS_BAILOUT, WORD},
                                           {globals + layout->current_call, WORD}};
    struct {
        uint64_t bailout, call;
    } read;
    if (trace->read_many(trace, members, COUNT_OF(members), &read) != COUNT_OF(members))
        return PPROFD_TRACE_FAILURE;
    if (read.call == 0 || !runs_php(trace, read.bailout))
        return PPROFD_TRACE_EMPTY;

    walk->load = load;
    walk->layout = layout;
    walk->notes = notes;
    walk->trace = trace;
    walk->other_instruction = instruction_in_registers(trace->registers, read.call);
    walk->has_named = walk->has_left_fiber = false;
    walk->result = PPROFD_TRACE_SUCCESS;
    walk->hashed_address = walk->hash = 0;
    walk->call_count = 0;
    const bool is_whole = walk_calls(scratch, read.call);
    php_name_calls(walk);
    if (walk->result != PPROFD_TRACE_SUCCESS)
        return walk->result;
    return !is_whole          ? PPROFD_TRACE_FAILURE
           : trace->count > 0 ? PPROFD_TRACE_SUCCESS
                              : PPROFD_TRACE_EMPTY;
}
