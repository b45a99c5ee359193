/* Walks a thread's Python frames. Runs in signal handlers: nothing here calls the C library.
 *
 * Each entry into the interpreter from C leaves something on the native stack: a "C frame" up to
 * 3.12, and an entry frame from 3.12 on. Its address places the Python frames that it runs. */
#include "collector/runtime/cpython/cpython.h"

enum {
    STEPS_MAX = 1 << 13, /* past the capacity, a walk goes on only to place its last frames */
    REFERENCE_TAG_MASK = 7,
};

struct python_walk {
    const struct cpython *python;
    struct pprofd_trace *trace;
    uint32_t steps;
    uint64_t remembered; /* the address at the last step that was a power of two */
    bool entered;        /* the last frame was one with which C entered the interpreter */
    bool overflowed;
    bool failed;
};

static void add_frame(struct python_walk *walk, const uint64_t *frame, uint8_t owner)
{
    const struct cpython_layout *const layout = walk->python->layout;
    struct pprofd_trace *const trace = walk->trace;
    walk->overflowed |= trace->count == trace->capacity;
    if (walk->overflowed)
        return;
    const union python_place place = {
        {.instruction = member_64(frame, layout->frame.instruction),
         .copy = layout->code.copies ? member_32(frame, layout->frame.copy) : 0,
         .in_generator = owner == PYTHON_OWNED_BY_GENERATOR}};
    trace->frames[trace->count++] = (struct pprofd_frame){
        member_64(frame, layout->frame.code) & ~(uint64_t)REFERENCE_TAG_MASK, place.word, NULL};
}

static void place_frames(const struct python_walk *walk, uint64_t stack_address)
{
    struct pprofd_trace *const trace = walk->trace;
    if (trace->count > 0 && !trace->frames[trace->count - 1].stack_address)
        trace->frames[trace->count - 1].stack_address = (const void *)stack_address;
}

/* Stale pointers often lead in a circle. */
static bool is_circling(struct python_walk *walk, uint64_t address)
{
    const bool circling = address == walk->remembered;
    walk->steps++;
    if ((walk->steps & (walk->steps - 1)) == 0)
        walk->remembered = address;
    return circling;
}

/* Returns whether the frames led to `end`, or the walk had gone far enough. */
static bool walk_frames(struct python_walk *walk, uint64_t address, uint64_t end)
{
    const struct cpython_layout *const layout = walk->python->layout;
    while (address != end) {
        uint64_t frame[PYTHON_FRAME_BYTES / sizeof(uint64_t)];
        if (is_circling(walk, address))
            return false;
        if (walk->steps > STEPS_MAX)
            return walk->overflowed;
        if (walk->trace->read(walk->trace, address, frame,
                              ROUND_UP(layout->frame.owner + 1U, sizeof *frame)) < 0)
            return false;
        const uint8_t owner = (uint8_t)member_32(frame, layout->frame.owner);
        walk->entered = owner >= PYTHON_OWNED_BY_C;
        if (walk->entered)
            place_frames(walk, address);
        else
            add_frame(walk, frame, owner);
        if (walk->overflowed && (walk->entered || layout->c_frame.previous))
            break;
        address = member_64(frame, layout->frame.previous);
    }
    return true;
}

static bool read_c_frame(const struct python_walk *walk, uint64_t address, uint64_t *frame,
                         uint64_t *previous)
{
    const struct cpython_layout *const layout = walk->python->layout;
    uint64_t words[3] = {0};
    if (address != 0 && walk->trace->read(walk->trace, address, words,
                                          layout->c_frame.previous + sizeof *words) < 0)
        return false;
    *frame = member_64(words, layout->c_frame.frame);
    *previous = member_64(words, layout->c_frame.previous);
    return true;
}

/* A C frame is linked in before it is filled in. Frames that do not lead to the next C frame's
 * are what some earlier call left there. */
static void walk_c_frames(struct python_walk *walk, uint64_t address)
{
    uint64_t frame, previous;
    walk->failed = !read_c_frame(walk, address, &frame, &previous);
    for (bool readable = !walk->failed; readable && address != 0 && !walk->overflowed;) {
        const size_t count = walk->trace->count;
        const uint64_t outer = previous, first = frame;
        readable = outer != address && !is_circling(walk, address) && walk->steps <= STEPS_MAX &&
                   read_c_frame(walk, outer, &frame, &previous);
        if (!readable || !walk_frames(walk, first, frame)) {
            walk->trace->count = count;
            walk->overflowed = false;
            walk->failed = true;
        }
        place_frames(walk, address);
        address = outer;
    }
}

static enum pprofd_trace_result walk_from(const struct cpython *python, struct pprofd_trace *trace,
                                          uint64_t top)
{
    struct python_walk walk = {python, .trace = trace};
    trace->count = 0;
    if (python->layout->c_frame.previous)
        walk_c_frames(&walk, top);
    else if (top != 0 && !(walk_frames(&walk, top, 0) && walk.entered))
        walk.failed = true;
    walk.failed |= !cpython_settle_frames(python, trace);
    if (walk.overflowed)
        return PPROFD_TRACE_OVERFLOW;
    if (walk.failed)
        return PPROFD_TRACE_FAILURE;
    return trace->count > 0 ? PPROFD_TRACE_SUCCESS : PPROFD_TRACE_EMPTY;
}

void cpython_from_load(struct cpython *python, const struct runtime_load *published,
                       struct note_slot *notes, struct cpython_hints *hints)
{
    const struct python_load *const load = (const struct python_load *)published;
    python->layout = &cpython_layouts[load->layout];
    python->lists.first_interpreter = load->first_interpreter;
    python->lists.next_interpreter = load->next_interpreter;
    python->lists.first_thread = load->first_thread;
    python->modules = load->modules;
    python->runtime = load->runtime;
    python->code_type = load->code_type;
    python->hints = hints;
    python->notes = notes;
}

enum pprofd_trace_result cpython_trace(const struct cpython *python, struct pprofd_trace *trace)
{
    uint64_t top = 0;
    if (!cpython_find_top(python, trace, &top))
        return PPROFD_TRACE_FAILURE;
    if (top == 0)
        return PPROFD_TRACE_EMPTY;
    const enum pprofd_trace_result result = walk_from(python, trace, top);
    if (trace->count > 0)
        return result;
    /* The state that was remembered may have been freed, and only partly overwritten. */
    cpython_forget_thread(python->hints, trace->tid);
    return cpython_find_top(python, trace, &top) ? walk_from(python, trace, top)
                                                 : PPROFD_TRACE_FAILURE;
}
