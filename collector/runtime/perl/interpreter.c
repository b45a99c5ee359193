/* Finds a thread's interpreter. Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/perl/perl.h"

#include "collector/runtime/own_stack.h"

enum {
    WORD = sizeof(uint64_t),
    VALUES_IN_BLOCK = 32, /* glibc keeps a thread's values in blocks, each after a serial number */
    VALUE_BYTES = 16,
    CATCHES_MAX = 256,
    SCANNED_WORDS_MAX = 2048,
    CANDIDATES_MAX = 48,
    ALLOCATION_UNIT = 16,
    ADDRESS_BITS = 48,
    LOWEST_ADDRESS = 1 << 20,
};

struct interpreter {
    struct perl_position position;
    uint64_t top_catch; /* a JMPENV, in the native frame that will catch a `die` */
};

static bool read_interpreter(const struct perl_load *load, struct pprofd_trace *trace,
                             uint64_t address, struct interpreter *interpreter)
{
    const struct pprofd_range members[] = {{address + PL_INTERPRETER_STATEMENT, WORD},
                                           {address + PL_INTERPRETER_LEVEL, WORD},
                                           {address + load->layout.top_catch, WORD}};
    return trace->read_many(trace, members, COUNT_OF(members), interpreter) == COUNT_OF(members);
}

/* An interpreter's catches lead up its thread's stack, to one within the interpreter itself. */
static bool is_interpreter(const struct perl_load *load, struct pprofd_trace *trace,
                           uint64_t address, struct interpreter *interpreter)
{
    if (!read_interpreter(load, trace, address, interpreter))
        return false;
    uint64_t catch = interpreter->top_catch;
    for (int i = 0; i < CATCHES_MAX && is_on_own_stack(trace, catch); i++) {
        if (trace->read(trace, catch, &catch, sizeof catch) < 0)
            return false;
        if (catch == address + load->layout.top_catch + WORD)
            return true;
    }
    return false;
}

static bool is_new_candidate(const struct pprofd_trace *trace, const uint64_t *tried, size_t count,
                             uint64_t word)
{
    for (size_t i = 0; i < count; i++)
        if (tried[i] == word)
            return false;
    return word % ALLOCATION_UNIT == 0 && word >= LOWEST_ADDRESS && word >> ADDRESS_BITS == 0 &&
           !is_on_own_stack(trace, word);
}

/* Nearly every function of Perl's is passed the interpreter, so it is in a register or has been
 * saved on the stack. */
static bool scan_for_interpreter(const struct perl_load *load, struct pprofd_trace *trace,
                                 struct interpreter *interpreter)
{
    const struct pprofd_registers *const registers = trace->registers;
    const size_t register_count = COUNT_OF(registers->general);
    uint64_t *const tried = trace->scratch;
    for (size_t i = 0, count = 0; i < SCANNED_WORDS_MAX && count < CANDIDATES_MAX; i++) {
        uintptr_t word = i < register_count ? registers->general[i] : 0;
        if (i >= register_count &&
            trace->read_stack(trace, registers->sp + (i - register_count) * WORD, &word) < 0)
            return false;
        if (!is_new_candidate(trace, tried, count, word))
            continue;
        if (is_interpreter(load, trace, word, interpreter))
            return true;
        tried[count++] = word;
    }
    return false;
}

/* As pthread_getspecific would give it. */
static uint64_t read_thread_value(const struct perl_load *load, struct pprofd_trace *trace,
                                  uint32_t key)
{
    const uint64_t blocks = trace->thread + load->thread_values;
    uint64_t block, value;
    return trace->read(trace, blocks + (uint64_t)key / VALUES_IN_BLOCK * WORD, &block, WORD) == 0 &&
                   block != 0 &&
                   trace->read(trace, block + (uint64_t)key % VALUES_IN_BLOCK * VALUE_BYTES + WORD,
                               &value, WORD) == 0
               ? value
               : 0;
}

/* The thread's value is not always the interpreter that it runs: threads::shared and the making of
 * a thread both switch it for a while. */
static bool find_other(const struct perl_load *load, struct pprofd_trace *trace, uint32_t key,
                       struct interpreter *interpreter)
{
    if (trace->thread == 0 || load->thread_values == 0)
        return scan_for_interpreter(load, trace, interpreter);
    const uint64_t current = read_thread_value(load, trace, key);
    if (current == 0 || !read_interpreter(load, trace, current, interpreter))
        return false;
    return is_on_own_stack(trace, interpreter->top_catch) ||
           scan_for_interpreter(load, trace, interpreter) ||
           read_interpreter(load, trace, current, interpreter);
}

bool perl_find_position(const struct perl_load *load, struct pprofd_trace *trace,
                        struct perl_position *position)
{
    struct {
        uint64_t first;
        uint32_t key;
    } globals;
    const struct pprofd_range members[] = {{load->first_interpreter, sizeof globals.first},
                                           {load->thread_key, sizeof globals.key}};
    struct interpreter interpreter;
    if (trace->read_many(trace, members, COUNT_OF(members), &globals) != COUNT_OF(members))
        return false;
    const bool is_found =
        globals.first != 0 && ((read_interpreter(load, trace, globals.first, &interpreter) &&
                                is_on_own_stack(trace, interpreter.top_catch)) ||
                               find_other(load, trace, globals.key, &interpreter));
    *position = is_found ? interpreter.position : (struct perl_position){0, 0};
    return true;
}
