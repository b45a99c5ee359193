/* Native frames come from the unwinder, with generated code named from the code map. A runtime's
 * own frames go just below the native frame in whose part of the stack they say they are. */
#include "collector/sample/compose.h"

#include "collector/runtime/cpython.h"
#include "collector/runtime/frame_text.h"
#include "collector/runtime/generated.h"
#include "collector/runtime/tracers.h"

#include <stdio.h>

_Static_assert((int)FRAME_TEXT_BYTES_MAX <= (int)SAMPLE_TEXT_MAX, "a sample must hold its text");

/* The frames of one tracer that are still to be placed. */
struct pending {
    const struct pprofd_tracer *tracer;
    const struct pprofd_frame *next;
    const struct pprofd_frame *limit;
    uint32_t place; /* the native frame that `next` goes below */
    uint8_t result;
};

static struct {
    frame_t native[STACK_FRAMES_MAX + 1];
    uint64_t stack_pointers[STACK_FRAMES_MAX];
    uint32_t native_count; /* without a marker */
    frame_t frames[SAMPLE_FRAMES_MAX];
    uint32_t count;
    bool cut;
    struct frame_text text;
    struct descriptions descriptions;
    struct trace_space tracing;
} work;

static void add(frame_t frame)
{
    if (work.cut)
        return;
    work.cut = frame == frame_marker(MARKER_TRUNCATED) || work.count == SAMPLE_FRAMES_MAX - 1;
    work.frames[work.count++] = work.cut ? frame_marker(MARKER_TRUNCATED) : frame;
}

static void add_text(const char *text)
{
    if (!work.cut)
        add(frame_text_add(&work.text, text));
}

static void add_native(const struct modules *modules, frame_t frame, int64_t time_ns)
{
    const struct module *const module = modules_get(modules, frame_module(frame));
    const char *const name = module && module->info.kind == MODULE_ANONYMOUS
                                 ? code_map_find(generated_names(), frame_offset(frame), time_ns)
                                 : NULL;
    if (name)
        add_text(name);
    else
        add(frame);
}

static void add_bracketed(const char *what, const struct pprofd_tracer *tracer, const char *noun)
{
    char text[64];
    (void)snprintf(text, sizeof text, "[%s %s %s]", what, tracer->name, noun);
    add_text(text);
}

/* The first native frame, from `place` on, that holds the address; failing that, the root end. */
static uint32_t find_place(uint32_t place, uint64_t address)
{
    const uint64_t *const pointers = work.stack_pointers;
    for (; place + 1 < work.native_count; place++)
        if (address + (place == 0 ? RED_ZONE_BYTES : 0) >= pointers[place] &&
            address < pointers[place + 1])
            return place;
    return work.native_count;
}

/* Adds the frames that go below a native one. */
static void add_traced(struct counters *counters, struct pending *pending, uint32_t place)
{
    while (pending->next < pending->limit && pending->place <= place && !work.cut) {
        const struct pprofd_frame *last = pending->next;
        while (!last->stack_address && last + 1 < pending->limit)
            last++;
        if (last->stack_address)
            pending->place = find_place(pending->place, (uintptr_t)last->stack_address);
        for (; pending->place <= place && pending->next <= last; pending->next++) {
            const char *const text =
                descriptions_find(&work.descriptions, pending->tracer, pending->next);
            counters->values[COUNTER_FRAMES_UNDESCRIBED] += !text;
            if (text)
                add_text(text);
            else
                add_bracketed("unknown", pending->tracer, "code");
        }
        if (pending->next == pending->limit && pending->result == PPROFD_TRACE_OVERFLOW)
            add(frame_marker(MARKER_TRUNCATED));
    }
}

static size_t list_pending(struct counters *counters, const struct traces *traces,
                           struct pending pending[TRACERS_MAX])
{
    size_t count = 0;
    const struct pprofd_frame *next = traces->frames;
    for (size_t slot = 0; slot < TRACERS_MAX; next += traces->counts[slot++]) {
        if (traces->results[slot] == TRACE_NOT_RUN)
            continue;
        counters->values[COUNTER_TRACES_SUCCESS + traces->results[slot]]++;
        pending[count++] = (struct pending){tracers_get(slot), next, next + traces->counts[slot],
                                            .result = traces->results[slot]};
    }
    return count;
}

static size_t fetch_from_sleeper(const void *space, uint64_t address, void *bytes, size_t size)
{
    return process_read(((const struct address_space *)space)->pid, address, bytes, size);
}

static const struct traces *trace_sleeper(struct unwinder *unwinder, const struct thread *sleeper)
{
    cpython_look(&unwinder->space);
    if (!tracers_exist())
        return NULL;
    const struct trace_target target = {.tid = sleeper->tid,
                                        .handle = sleeper->handle,
                                        .fetch = fetch_from_sleeper,
                                        .context = &unwinder->space};
    tracers_run(&work.tracing, &target);
    return &work.tracing.traces;
}

void compose_stack(struct collection *collection, const struct raw_stack *stack,
                   const struct thread *sleeper, struct sample *sample)
{
    struct unwinder *const unwinder = &collection->unwinder;
    struct counters *const counters = &collection->counters;
    const struct traces *const traces = sleeper ? trace_sleeper(unwinder, sleeper) : stack->traces;
    struct pending pending[TRACERS_MAX];
    const size_t pending_count = traces ? list_pending(counters, traces, pending) : 0;

    unwinder->meet_generated = generated_meet;
    const uint32_t count = unwinder_finish_with_pointers(unwinder, stack, work.native,
                                                         traces ? work.stack_pointers : NULL);
    work.native_count = count - (frame_module(work.native[count - 1]) == FRAME_MARKER);
    work.count = 0;
    work.cut = false;
    frame_text_clear(&work.text);
    for (uint32_t place = 0; place <= work.native_count; place++) {
        for (size_t i = 0; i < pending_count; i++)
            add_traced(counters, &pending[i], place);
        if (place < work.native_count)
            add_native(unwinder->space.modules, work.native[place], stack->time_ns);
    }
    for (size_t i = 0; i < pending_count; i++)
        if (pending[i].result == PPROFD_TRACE_FAILURE ||
            (pending[i].result == PPROFD_TRACE_OVERFLOW && !work.cut))
            add_bracketed("missing", pending[i].tracer, "frames");
    const frame_t end = work.native[count - 1];
    if (count > work.native_count)
        add(end);
    counters->values[COUNTER_STACKS_TRUNCATED] += work.cut && end != frame_marker(MARKER_TRUNCATED);

    sample->frames = work.frames;
    sample->frame_count = work.count;
    sample->text = work.text.bytes;
    sample->text_size = work.text.size;
}

void compose_reset(void)
{
    descriptions_free(&work.descriptions);
}
