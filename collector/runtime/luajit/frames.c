#include "collector/runtime/luajit/frames.h"

#include "collector/runtime/luajit/interpreter.h"
#include "collector/unwind/untabled.h"

enum {
    WORD = sizeof(uint64_t),
    ALIGNMENT = 16,
    SPILL_BYTES_MAX = 1024,
    RESUMES_MAX = 16,
    OUTER_FRAME_DISTANCE_MAX = 1 << 30,
};

static uintptr_t word_at(struct pprofd_trace *request, uint64_t address)
{
    uintptr_t word;
    return request->read_stack(request, address, &word) == 0 ? word : 0;
}

/* By the stack alone, since its coroutine may have been freed by now. */
static bool may_be_frame(const struct luajit_walk *walk, struct pprofd_trace *request,
                         uint64_t frame)
{
    const uint64_t coroutine = word_at(request, frame + LUAJIT_FRAME_STATE);
    const uint64_t previous = word_at(request, frame + LUAJIT_FRAME_PREVIOUS);
    const uint64_t caller = word_at(request, frame + LUAJIT_FRAME_RETURN);
    if (coroutine < PAGE_BYTES_MIN || coroutine % WORD != 0 || coroutine >> FRAME_OFFSET_BITS ||
        (previous != 0 && previous - frame - LUAJIT_FRAME_BYTES > OUTER_FRAME_DISTANCE_MAX))
        return false;
    const struct placement *const placement =
        address_space_find(&walk->unwinder->space, caller - 1, walk->unwinder->space.generation);
    uint64_t target;
    return placement && placement->is_elf &&
           untabled_follows_call(walk->unwinder, placement, caller, &target);
}

/* When the interpreter resumes a coroutine, the two frames touch. The inner is not one that was
 * left behind, since entering a trace from the outer would have overwritten its return address. */
static bool is_resumed(const struct luajit_walk *walk, struct pprofd_trace *request, uint64_t frame)
{
    const uint64_t caller = word_at(request, frame + LUAJIT_FRAME_RETURN);
    return caller > walk->interpreter.start && caller < walk->interpreter.limit &&
           may_be_frame(walk, request, frame + LUAJIT_FRAME_BYTES);
}

static uint64_t global_of(const struct luajit_walk *walk, struct pprofd_trace *request,
                          uint64_t frame)
{
    for (size_t i = 0; i < RESUMES_MAX && is_resumed(walk, request, frame); i++)
        frame += LUAJIT_FRAME_BYTES;
    return luajit_read_global(walk->unwinder->space.memory,
                              word_at(request, frame + LUAJIT_FRAME_STATE));
}

/* The nearest above `sp`, or 0. What earlier calls left behind may look like one, so it must have
 * been resumed, or have a coroutine that is still there, or else no rival. */
static uint64_t search_frame(const struct luajit_walk *walk, struct pprofd_trace *request,
                             uint64_t sp)
{
    uint64_t found = 0;
    for (uint64_t frame = ROUND_UP(sp, ALIGNMENT); frame - sp < SPILL_BYTES_MAX + LUAJIT_EXIT_BYTES;
         frame += ALIGNMENT) {
        if (!may_be_frame(walk, request, frame))
            continue;
        if (found)
            return 0;
        if (is_resumed(walk, request, frame) || global_of(walk, request, frame))
            return frame;
        found = frame;
    }
    return found;
}

static enum pprofd_trace_result leave_frame(struct pprofd_trace *request, uint64_t frame)
{
    struct pprofd_registers *const registers = request->registers;
    if (frame == 0)
        return PPROFD_TRACE_FAILURE;
    registers->pc = word_at(request, frame + LUAJIT_FRAME_RETURN);
    registers->fp = word_at(request, frame + LUAJIT_FRAME_FP);
    registers->general[REGISTER_EXTRA] = word_at(request, frame + LUAJIT_FRAME_EXTRA);
    registers->sp = frame + LUAJIT_FRAME_BYTES;
    return PPROFD_TRACE_SUCCESS;
}

enum pprofd_trace_result luajit_step_from_trace(const struct luajit_walk *walk,
                                                struct luajit_traces *traces,
                                                struct pprofd_trace *request)
{
    const struct process_memory memory = walk->unwinder->space.memory;
    const uint64_t sp = request->registers->sp;
    const uint64_t address = request->registers->pc - !request->interrupted;
    const struct luajit_trace *trace = luajit_traces_find(traces, memory, address);
    uint64_t found = 0;
    if (!trace) {
        found = search_frame(walk, request, sp);
        const uint64_t global = found ? global_of(walk, request, found) : 0;
        if (global && luajit_traces_add_state(traces, global))
            trace = luajit_traces_find(traces, memory, address);
    }
    const uint64_t expected = trace ? sp + trace->spill_bytes + LUAJIT_TRACE_ENTRY_BYTES : 0;
    if (expected && may_be_frame(walk, request, expected))
        return leave_frame(request, expected);
    return leave_frame(request, trace ? search_frame(walk, request, sp) : found);
}

enum pprofd_trace_result luajit_step_from_exit(const struct luajit_walk *walk,
                                               struct pprofd_trace *request)
{
    const uint64_t saved_bytes = request->interrupted ? 0 : LUAJIT_EXIT_BYTES;
    return leave_frame(request, search_frame(walk, request, request->registers->sp + saved_bytes));
}
