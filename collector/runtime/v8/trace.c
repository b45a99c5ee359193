/* Runs in signal handlers: nothing here calls the C library.
 *
 * It follows the chain of frame pointers from where the handler's walk stopped, which may be in
 * native code whose rules are not known yet. So it may take other words for a frame, or miss some.
 * Neither does harm: the gatherer makes the real walk, and only looks up the functions that it
 * meets. */
#include "collector/runtime/v8/trace.h"

#include "collector/runtime/tracers.h"

enum {
    BATCH = 96, /* functions that are read together, in at most three system calls */
    RECENT_SLOTS = 64,
    FRAMES_MAX = 4 * STACK_FRAMES_MAX,
    FRAME_BYTES_MAX = 1 << 20,
    SEARCH_BYTES = 8 << 10,
    EXIT_FRAME_BYTES_MAX = 256,
    /* A chain that ends within so many frames was broken by a library with no frame pointers. */
    SHORT_CHAIN_FRAMES = 2,
};

union scratch {
    uintptr_t stack[TRACE_LINE_BYTES / V8_WORD];
    struct {
        struct pprofd_range ranges[BATCH];
        uint64_t words[BATCH];
        struct v8_shared_fields fields[BATCH];
    };
};

_Static_assert(sizeof(union scratch) <= TRACE_SCRATCH_BYTES, "it is the request's");

static uintptr_t stack_word(struct pprofd_trace *trace, uintptr_t address)
{
    uintptr_t word;
    return trace->read_stack(trace, address, &word) == 0 ? word : 0;
}

static bool is_next_frame(uintptr_t fp, uintptr_t below)
{
    return fp % V8_WORD == 0 && fp - below < FRAME_BYTES_MAX;
}

/* `recent` holds indices of earlier notes, so that recursion costs little. */
static void add_function(struct pprofd_trace *trace, uint16_t recent[RECENT_SLOTS],
                         uintptr_t function)
{
    uint16_t *const slot = &recent[hash_word(function) % RECENT_SLOTS];
    if (trace->count == trace->capacity ||
        (*slot < trace->count && (uintptr_t)trace->frames[*slot].stack_address == function))
        return;
    *slot = (uint16_t)trace->count;
    trace->frames[trace->count++].stack_address = (const void *)function;
}

/* Returns how many frames there were. */
static size_t follow_chain(struct pprofd_trace *trace, uintptr_t sp, uintptr_t fp)
{
    uint16_t recent[RECENT_SLOTS];
    for (size_t i = 0; i < RECENT_SLOTS; i++) {
        recent[i] = 0;
        __asm__("" : "+r"(i)); /* or the loop may be compiled to a call of memset */
    }
    size_t count = 0;
    for (; count < FRAMES_MAX && is_next_frame(fp, sp); count++) {
        const bool is_built = fp - sp >= V8_FRAME_ARGUMENT_COUNT;
        const uintptr_t marker = is_built ? stack_word(trace, fp - V8_FRAME_MARKER) : 0;
        if (v8_is_pointer(marker)) {
            const uintptr_t function = stack_word(trace, fp - V8_FRAME_FUNCTION);
            if (v8_is_function_frame(marker, function,
                                     stack_word(trace, fp - V8_FRAME_ARGUMENT_COUNT)))
                add_function(trace, recent, function);
        }
        sp = fp + 2 * (uintptr_t)V8_WORD;
        const bool is_entry = trace->count > 0 && v8_is_entry_marker(marker);
        fp = stack_word(trace, is_entry ? fp - V8_ENTRY_FRAME_NEXT_EXIT : fp);
    }
    return count;
}

/* An exit frame keeps a stack pointer that lies just below it. */
static uintptr_t find_exit_frame(struct pprofd_trace *trace, uintptr_t sp)
{
    uintptr_t *const words = ((union scratch *)trace->scratch)->stack;
    for (uintptr_t line = sp / TRACE_LINE_BYTES * TRACE_LINE_BYTES;
         line < sp + SEARCH_BYTES && trace->read(trace, line, words, TRACE_LINE_BYTES) == 0;
         line += TRACE_LINE_BYTES) {
        for (size_t i = 0; i < TRACE_LINE_BYTES / V8_WORD; i++) {
            const uintptr_t at = line + i * V8_WORD, fp = at + V8_EXIT_FRAME_SP;
            if (UNLIKELY(at - words[i] < EXIT_FRAME_BYTES_MAX) && at >= sp &&
                v8_is_marker(stack_word(trace, fp - V8_FRAME_MARKER)) &&
                is_next_frame(stack_word(trace, fp), fp + V8_WORD))
                return fp;
        }
    }
    return 0;
}

/* The ranges are of one size, in whole words. One that is not there reads as zeros. */
static void read_each(struct pprofd_trace *trace, const struct pprofd_range *ranges, size_t count,
                      void *bytes)
{
    for (size_t done = 0; done < count; done++) {
        const size_t size = ranges[0].size;
        done += trace->read_many(trace, ranges + done, count - done, (char *)bytes + done * size);
        for (size_t i = 0; done < count && i < size; i++)
            ((volatile char *)bytes)[done * size + i] = 0;
    }
}

/* Drops the notes that lead to no SharedFunctionInfo, and returns how many are left. */
static size_t add_shared(const struct v8_load *load, struct pprofd_trace *trace,
                         struct pprofd_frame *notes, size_t count)
{
    union scratch *const work = trace->scratch;
    for (size_t i = 0; i < count; i++)
        work->ranges[i] = (struct pprofd_range){
            (uintptr_t)notes[i].stack_address - V8_POINTER_TAG + load->function_shared, V8_WORD};
    read_each(trace, work->ranges, count, work->words);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        const void *const function = notes[i].stack_address;
        notes[i].stack_address = NULL;
        if (v8_is_pointer(work->words[i]))
            notes[kept++] = (struct pprofd_frame){.id = work->words[i], .stack_address = function};
    }
    return kept;
}

static void add_fingerprints(const struct v8_load *load, struct pprofd_trace *trace,
                             struct pprofd_frame *notes, size_t count)
{
    union scratch *const work = trace->scratch;
    for (size_t i = 0; i < count; i++)
        work->ranges[i] = (struct pprofd_range){v8_shared_fields_address(load, notes[i].id),
                                                sizeof work->fields[i]};
    read_each(trace, work->ranges, count, work->fields);

    /* Neighbouring functions are mostly of one script. Until its id is read, `detail` says which.
     */
    size_t scripts = 0;
    for (size_t i = 0; i < count; i++) {
        const uintptr_t id = work->fields[i].script - V8_POINTER_TAG + V8_SCRIPT_ID;
        if (v8_has_script(&work->fields[i]) &&
            (scripts == 0 || work->ranges[scripts - 1].start != id))
            work->ranges[scripts++] = (struct pprofd_range){id, V8_WORD};
        notes[i].detail = scripts - 1;
    }
    read_each(trace, work->ranges, scripts, work->words);
    for (size_t i = 0; i < count; i++)
        notes[i].detail = v8_fingerprint(
            &work->fields[i], v8_has_script(&work->fields[i]) ? work->words[notes[i].detail] : 0);
}

/* What was read ahead serves up to the first function that is new, and those are near the leaf. */
static void put_root_first(struct pprofd_trace *trace)
{
    for (size_t i = 0, j = trace->count - 1; i < j; i++, j--) {
        const void *const function = trace->frames[i].stack_address;
        trace->frames[i].stack_address = trace->frames[j].stack_address;
        trace->frames[j].stack_address = function;
    }
}

enum pprofd_trace_result v8_trace(const struct v8_load *load, struct pprofd_trace *trace)
{
    const struct cursor *const walk = tracers_unfinished_walk(trace);
    if (!walk)
        return PPROFD_TRACE_EMPTY;
    const uintptr_t sp = walk->registers.values[REGISTER_SP];
    if (follow_chain(trace, sp, walk->registers.values[REGISTER_FP]) <= SHORT_CHAIN_FRAMES &&
        trace->count == 0)
        follow_chain(trace, sp, find_exit_frame(trace, sp));
    if (trace->count == 0)
        return PPROFD_TRACE_EMPTY;
    put_root_first(trace);
    tracers_read_ahead(trace);
    for (size_t done = 0; done < trace->count; done += BATCH) {
        struct pprofd_frame *const notes = trace->frames + done;
        const size_t count = MINIMUM(trace->count - done, (size_t)BATCH);
        add_fingerprints(load, trace, notes, add_shared(load, trace, notes, count));
    }
    return PPROFD_TRACE_SUCCESS;
}
