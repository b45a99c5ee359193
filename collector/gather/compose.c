/* Native frames come from the unwinder, with generated code named by its runtime. A runtime's own
 * frames go just below the native frame in whose part of the stack they say they are. */
#include "collector/gather/compose.h"

#include "collector/gather/workspace.h"
#include "collector/runtime/entries.h"
#include "collector/unwind/sleeper.h"

#include <stdio.h>
#include <string.h>

_Static_assert((int)FRAME_TEXT_BYTES_MAX <= (int)SAMPLE_TEXT_MAX, "a sample must hold its text");

/* For the frames of one stack. The process chooses how much must be read to describe each. */
enum { DESCRIBING_NS_MAX = 200 * MILLISECOND_NS };

/* The frames of one tracer that are still to be placed. */
struct pending {
    const struct pprofd_tracer *tracer;
    const struct pprofd_frame *next;
    const struct pprofd_frame *limit;
    uint32_t place; /* the native frame that `next` goes below */
    uint8_t result;
};

static void add(struct composition *work, frame_t frame)
{
    if (work->cut)
        return;
    work->cut = frame == frame_marker(MARKER_TRUNCATED) || work->count == SAMPLE_FRAMES_MAX - 1;
    work->frames[work->count++] = work->cut ? frame_marker(MARKER_TRUNCATED) : frame;
}

static void add_text(struct composition *work, const char *text)
{
    if (!work->cut)
        add(work, frame_text_add(&work->text, text));
}

static void add_bracketed(struct composition *work, const char *what,
                          const struct pprofd_tracer *tracer, const char *noun)
{
    char text[64];
    (void)snprintf(text, sizeof text, "[%s %s %s]", what, tracer->name, noun);
    add_text(work, text);
}

/* The first native frame, from `place` on, that holds the address; failing that, the root end. */
static uint32_t find_place(const struct composition *work, uint32_t place, uint64_t address)
{
    const uint64_t *const pointers = work->stack_pointers;
    for (; place + 1 < work->native_count; place++)
        if (address + (place == 0 ? RED_ZONE_BYTES : 0) >= pointers[place] &&
            address < pointers[place + 1])
            return place;
    return work->native_count;
}

static void add_described(struct target *target, struct composition *work,
                          const struct pprofd_tracer *tracer, const struct pprofd_frame *frame)
{
    const char *const text = time_budget_allows(&work->describing)
                                 ? descriptions_find(&target->descriptions, tracer, frame)
                                 : NULL;
    for (const char *next = text; next && *next; next += strlen(next) + 1)
        add_text(work, next);
    if (text)
        return;
    target->undescribed++;
    target->gatherer->counters.values[COUNTER_FRAMES_UNDESCRIBED]++;
    add_bracketed(work, "unknown", tracer, "code");
}

/* Adds the frames that go below a native one. */
static void add_traced(struct target *target, struct composition *work, struct pending *pending,
                       uint32_t place)
{
    while (pending->next < pending->limit && pending->place <= place && !work->cut) {
        const struct pprofd_frame *last = pending->next;
        while (!last->stack_address && last + 1 < pending->limit)
            last++;
        if (last->stack_address)
            pending->place = find_place(work, pending->place, (uintptr_t)last->stack_address);
        for (; pending->place <= place && pending->next <= last; pending->next++)
            add_described(target, work, pending->tracer, pending->next);
        if (pending->next == pending->limit && pending->result == PPROFD_TRACE_OVERFLOW)
            add(work, frame_marker(MARKER_TRUNCATED));
    }
}

static void add_native(struct target *target, struct composition *work, frame_t frame,
                       int64_t time_ns)
{
    const struct module *const module = modules_get(target->gatherer->modules, frame_module(frame));
    const char *const name =
        module && module->info.kind == MODULE_ANONYMOUS
            ? runtimes_name_code(&target->runtimes, frame_offset(frame), time_ns)
            : NULL;
    if (name)
        add_text(work, name);
    else
        add(work, frame);
}

/* Null for a frame that the unwinder found by itself. */
static const struct stepped_frame *stepped_at(const struct composition *work, uint32_t place)
{
    const frame_t frame = work->native[place];
    return frame_module(frame) == FRAME_TEXT ? &work->steering.frames[frame_offset(frame)] : NULL;
}

static void add_walked(struct target *target, struct composition *work, uint32_t place,
                       int64_t time_ns)
{
    const struct stepped_frame *const stepped = stepped_at(work, place);
    if (stepped)
        add_described(target, work, stepped->tracer, &stepped->frame);
    else
        add_native(target, work, work->native[place], time_ns);
}

/* For a built-in runtime that marks its entries: replaces the frames with a placed copy. */
static void place_entries(struct target *target, struct composition *work, size_t number,
                          struct pending *pending, bool is_walk_whole)
{
    const size_t count = (size_t)(pending->limit - pending->next);
    if (count == 0 || number < HOST_TRACERS_MAX ||
        !runtimes_find_loops(&target->runtimes, number - HOST_TRACERS_MAX, work->native,
                             work->native_count, work->is_loop))
        return;
    const struct native_stack native = {work->native_count, work->stack_pointers, work->is_loop};
    struct pprofd_frame *const placed =
        work->placed + (pending->next - work->steering.traces->frames);
    memcpy(placed, pending->next, count * sizeof *placed);
    pending->next =
        placed + entries_place(placed, count, &native,
                               is_walk_whole && pending->result == PPROFD_TRACE_SUCCESS);
    pending->limit = placed + count;
}

/* A trace that is made after its sample finds nothing if the thread has since left the runtime, or
 * the stack that it was on. */
static bool is_falsely_empty(struct target *target, const struct composition *work, size_t number)
{
    return !target->channel && number >= HOST_TRACERS_MAX &&
           runtimes_imply_frames(&target->runtimes, number - HOST_TRACERS_MAX, work->native,
                                 work->native_count);
}

static size_t list_pending(struct target *target, struct composition *work, bool is_walk_whole,
                           struct pending pending[TRACERS_MAX])
{
    const struct traces *const traces = work->steering.traces;
    size_t count = 0;
    const struct pprofd_frame *next = traces->frames;
    for (size_t number = 0; number < TRACERS_MAX; next += traces->counts[number++]) {
        uint8_t result = traces->results[number];
        const struct pprofd_tracer *const tracer =
            result == TRACE_NOT_RUN ? NULL : steering_tracer(&work->steering, number);
        if (!tracer)
            continue;
        if (result == PPROFD_TRACE_EMPTY && is_falsely_empty(target, work, number))
            result = PPROFD_TRACE_FAILURE;
        target->gatherer->counters.values[COUNTER_TRACES_SUCCESS + result]++;
        if (tracer->flags & PPROFD_TRACER_NOTES)
            continue;
        pending[count] =
            (struct pending){tracer, next, next + traces->counts[number], .result = result};
        place_entries(target, work, number, &pending[count++], is_walk_whole);
    }
    return count;
}

static struct composition *begin(struct target *target)
{
    struct composition *const work = &target->gatherer->workspace->composition;
    work->count = 0;
    work->cut = false;
    frame_text_clear(&work->text);
    return work;
}

static void finish(const struct composition *work, struct sample *sample)
{
    sample->frames = work->frames;
    sample->frame_count = work->count;
    sample->text = work->text.bytes;
    sample->text_size = work->text.size;
}

/* Returns the tracer that could not step over a frame, if that is how the walk ended. */
static const struct pprofd_tracer *walk(struct target *target, struct composition *work,
                                        const struct raw_stack *stack, frame_t *end)
{
    uint32_t count =
        unwinder_finish_with_pointers(&target->unwinder, stack, work->native,
                                      work->steering.traces ? work->stack_pointers : NULL);
    steering_end(&work->steering);
    *end = frame_module(work->native[count - 1]) == FRAME_MARKER ? work->native[--count] : 0;
    const struct stepped_frame *const last = count > 0 ? stepped_at(work, count - 1) : NULL;
    const bool is_missing = last && last->is_missing;
    work->native_count = count - is_missing;
    return is_missing ? last->tracer : NULL;
}

static void compose(struct target *target, struct composition *work, const struct raw_stack *stack,
                    struct sample *sample)
{
    const struct traces *const traces = work->steering.traces;
    frame_t end;
    const struct pprofd_tracer *const stuck = walk(target, work, stack, &end);
    struct pending pending[TRACERS_MAX];
    const size_t pending_count = traces ? list_pending(target, work, !end, pending) : 0;
    if (pending_count > 0 || target->unwinder.space.claims.size > 0)
        work->describing = time_budget_begin(DESCRIBING_NS_MAX);
    for (uint32_t place = 0; place <= work->native_count; place++) {
        for (size_t i = 0; i < pending_count; i++)
            add_traced(target, work, &pending[i], place);
        if (place < work->native_count)
            add_walked(target, work, place, stack->time_ns);
    }
    for (size_t i = 0; i < pending_count; i++)
        if (pending[i].result == PPROFD_TRACE_FAILURE ||
            (pending[i].result == PPROFD_TRACE_OVERFLOW && !work->cut))
            add_bracketed(work, "missing", pending[i].tracer, "frames");
    if (stuck)
        add_bracketed(work, "missing", stuck, "frames");
    else if (end)
        add(work, end);
    target->gatherer->counters.values[COUNTER_STACKS_TRUNCATED] +=
        work->cut && end != frame_marker(MARKER_TRUNCATED);
    finish(work, sample);
}

static void name_thread(struct target *target, struct composition *work, pid_t tid,
                        struct sample *sample)
{
    const char *const name = tid ? runtimes_name_thread(&target->runtimes, tid) : NULL;
    if (name)
        (void)snprintf(work->thread_name, sizeof work->thread_name, "%s", name);
    sample->runtime_thread = name ? work->thread_name : NULL;
}

void compose_stack(struct target *target, const struct raw_stack *stack, struct sample *sample)
{
    struct composition *const work = begin(target);
    steering_begin(&work->steering, target, stack);
    if (!target->channel)
        steering_trace_late(&work->steering, stack);
    compose(target, work, stack, sample);
    name_thread(target, work, stack->tid, sample);
}

void compose_sleeper(struct target *target, struct raw_stack *stack, struct sample *sample)
{
    struct composition *const work = begin(target);
    steering_begin(&work->steering, target, stack);
    target->runtimes.process.is_asleep = true;
    steering_trace_sleeper(&work->steering, stack);
    sleeper_recover(&target->unwinder, stack);
    compose(target, work, stack, sample);
    name_thread(target, work, stack->tid, sample);
}

void compose_marker(struct target *target, enum marker leaf, uint64_t start_address,
                    uint32_t generation, frame_t frames[MARKER_FRAMES_MAX], struct sample *sample)
{
    const struct address_space *const space = &target->unwinder.space;
    uint32_t count = 0;
    frames[count++] = frame_marker(leaf);
    if (start_address != 0 && (space->scanned_ns == 0 || generation > space->generation))
        target->operations->refresh_code(target);
    const struct placement *const code =
        start_address != 0 ? address_space_find(space, start_address, generation) : NULL;
    if (code && code->module) {
        frames[count++] = frame_make(code->module, start_address - code->bias);
        const bool is_main = start_address == target->channel->entry;
        for (size_t i = 0; !is_main && i < ROOT_FRAMES_MAX && target->root_frames[i]; i++)
            frames[count++] = target->root_frames[i];
    }
    sample->frames = frames;
    sample->frame_count = count;
    sample->text = NULL;
    sample->text_size = 0;
}
