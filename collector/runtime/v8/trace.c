/* Runs in signal handlers: nothing here calls the C library.
 *
 * It finds frames by the chain of frame pointers, without unwind tables, so it may take other words
 * for a frame or miss some. Neither does harm: the gatherer makes the real walk, and only looks up
 * the functions that it meets. */
#include "collector/runtime/v8/trace.h"

enum {
    BATCH = 48, /* functions that are read together, in three system calls */
    RECENT_SLOTS = 64,
    FRAMES_MAX = 4 * STACK_FRAMES_MAX,
    FRAME_BYTES_MAX = 1 << 20,
    SEARCH_BYTES = 8 << 10,
    EXIT_FRAME_BYTES_MAX = 256,
    /* A chain that ends within so many frames was broken by a library with no frame pointers. */
    SHORT_CHAIN_FRAMES = 2,
};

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
static size_t follow_chain(struct pprofd_trace *trace, uintptr_t fp)
{
    uint16_t recent[RECENT_SLOTS];
    for (size_t i = 0; i < RECENT_SLOTS; i++) {
        recent[i] = 0;
        __asm__("" : "+r"(i)); /* or the loop may be compiled to a call of memset */
    }
    uintptr_t sp = trace->registers->sp;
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

static uintptr_t find_exit_frame(struct pprofd_trace *trace)
{
    const uintptr_t sp = ROUND_UP(trace->registers->sp, V8_WORD);
    uintptr_t word;
    for (uintptr_t at = sp; at < sp + SEARCH_BYTES && trace->read_stack(trace, at, &word) == 0;
         at += V8_WORD) {
        const uintptr_t fp = at + V8_EXIT_FRAME_SP;
        if (at - word < EXIT_FRAME_BYTES_MAX &&
            v8_is_marker(stack_word(trace, fp - V8_FRAME_MARKER)) &&
            is_next_frame(stack_word(trace, fp), fp + V8_WORD))
            return fp;
    }
    return 0;
}

/* Reads `size` bytes for each range. Where that fails, `is_lost` is set. */
static void read_each(struct pprofd_trace *trace, const struct pprofd_range *ranges, size_t count,
                      void *bytes, uint64_t *is_lost)
{
    for (size_t done = 0; done < count; done++) {
        done += trace->read_many(trace, ranges + done, count - done,
                                 (char *)bytes + done * ranges[0].size);
        *is_lost |= (uint64_t)(done < count) << done % 64;
    }
}

/* Neighbouring functions are mostly of one script. Returns the notes that could not be read. */
static uint64_t add_fingerprints(struct pprofd_trace *trace, struct pprofd_frame *notes,
                                 const struct v8_shared_fields *fields, size_t count,
                                 struct pprofd_range ranges[BATCH])
{
    uint64_t ids[BATCH], lost_scripts = 0, is_lost = 0;
    size_t scripts = 0;
    for (size_t i = 0; i < count; i++) {
        const uintptr_t id = fields[i].script - V8_POINTER_TAG + V8_SCRIPT_ID;
        if (v8_has_script(&fields[i]) && (scripts == 0 || ranges[scripts - 1].start != id))
            ranges[scripts++] = (struct pprofd_range){id, V8_WORD};
        notes[i].detail = scripts - 1;
    }
    read_each(trace, ranges, scripts, ids, &lost_scripts);
    for (size_t i = 0; i < count; i++) {
        const size_t script = notes[i].detail;
        const bool has_script = v8_has_script(&fields[i]);
        if (has_script && lost_scripts >> script & 1)
            is_lost |= UINT64_C(1) << i;
        else
            notes[i].detail = v8_fingerprint(&fields[i], has_script ? ids[script] : 0);
    }
    return is_lost;
}

/* A note that cannot be completed is given no function. It is not inlined, so that a thread with no
 * JavaScript needs no stack for it. */
__attribute__((noinline)) static void complete(const struct v8_load *load,
                                               struct pprofd_trace *trace,
                                               struct pprofd_frame *notes, size_t count)
{
    struct pprofd_range ranges[BATCH];
    union {
        uint64_t shared[BATCH];
        struct v8_shared_fields fields[BATCH];
    } read;
    uint64_t is_lost = 0;
    for (size_t i = 0; i < count; i++)
        ranges[i] = (struct pprofd_range){
            (uintptr_t)notes[i].stack_address - V8_POINTER_TAG + load->function_shared, V8_WORD};
    read_each(trace, ranges, count, read.shared, &is_lost);

    for (size_t i = 0; i < count; i++) {
        is_lost |= (uint64_t)!v8_is_pointer(read.shared[i]) << i;
        notes[i].id = read.shared[i];
        /* A range that is not there would make the others slow. */
        ranges[i] = (struct pprofd_range){
            is_lost >> i & 1 ? (uintptr_t)trace : v8_shared_fields_address(load, read.shared[i]),
            sizeof read.fields[i]};
    }
    read_each(trace, ranges, count, read.fields, &is_lost);

    for (size_t i = 0; i < count; i++)
        if (is_lost >> i & 1)
            read.fields[i].number = -1;
    is_lost |= add_fingerprints(trace, notes, read.fields, count, ranges);
    for (size_t i = 0; i < count; i++)
        if (is_lost >> i & 1)
            notes[i].stack_address = NULL;
}

_Static_assert(BATCH < 64, "a word has a bit for each");

enum pprofd_trace_result v8_trace(const struct v8_load *load, struct pprofd_trace *trace)
{
    if (follow_chain(trace, trace->registers->fp) <= SHORT_CHAIN_FRAMES && trace->count == 0)
        follow_chain(trace, find_exit_frame(trace));
    for (size_t done = 0; done < trace->count; done += BATCH)
        complete(load, trace, trace->frames + done, MINIMUM(trace->count - done, (size_t)BATCH));
    return trace->count > 0 ? PPROFD_TRACE_SUCCESS : PPROFD_TRACE_EMPTY;
}
