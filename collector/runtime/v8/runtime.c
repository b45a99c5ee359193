#include "collector/runtime/v8/runtime.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/runtime/finding.h"
#include "collector/runtime/generated/runtime.h"
#include "collector/runtime/v8/step.h"

#include <errno.h>
#include <stdio.h>

enum {
    READ_BYTES_PER_TICK = 256 << 20,
    PERF_MAP_CHECK_NS = 500 * MILLISECOND_NS,
    HURRY_NS = 250 * MILLISECOND_NS,
};

enum status { ABSENT, UNREADABLE, READABLE, HAS_PERF_MAP };

struct finder {
    struct runtime_finding finding;
    enum status status;
    int64_t perf_map_checked_ns;
    size_t function_count; /* at the last tick */
    int64_t hurry_until_ns;
    struct v8 v8;
    struct pprofd_tracer tracer;
};

static void forget_functions(struct v8 *v8)
{
    v8_places_free(&v8->places);
    v8->edition++;
}

static enum status examine(struct runtime_view view)
{
    struct finder *const finder = view.state;
    struct v8 *const v8 = &finder->v8;
    const struct address_space *const space = view.process->space;
    struct v8_layout *const layout = &v8->heap.layout;
    const struct placement *const module =
        placement_of_variable(space, finder->finding.symbols[V8_MAJOR]);
    if (!finder->finding.symbols[V8_MAJOR] || !module)
        return ABSENT;
    const struct v8_version *const version =
        v8_identify(space->memory, finder->finding.symbols, &layout->load);
    if (!version)
        return UNREADABLE;
    layout->version = *version;
    if (!v8_layout_read(space, module, layout) ||
        !v8_builtins_find(view.process->unwinder, module, &v8->builtins))
        return UNREADABLE;
    v8->process = view.process;
    v8->heap = (struct v8_heap){*layout, space, .bytes_left = READ_BYTES_PER_TICK};
    if (!finder->finding.is_linked) {
        struct runtime_load load = {0};
        *(struct v8_load *)&load = layout->load;
        runtime_publish(view, &finder->finding, &load);
    }
    return READABLE;
}

/* Whoever has V8 write a perf map gets the names that are in it. */
static void look_for_perf_map(struct runtime_view view)
{
    struct finder *const finder = view.state;
    const int64_t now_ns = monotonic_ns();
    if (now_ns - finder->perf_map_checked_ns < PERF_MAP_CHECK_NS)
        return;
    finder->perf_map_checked_ns = now_ns;
    if (!generated_has_perf_map(view.process))
        return;
    finder->status = HAS_PERF_MAP;
    if (view.process->channel)
        view.process->channel->traced_runtimes &= ~(1U << view.number);
}

static void refresh(struct runtime_view view)
{
    static const char *const names[] = {[V8_MAJOR] = V8_MAJOR_NAME,
                                        [V8_MINOR] = V8_MINOR_NAME,
                                        [V8_TAGGED_SIZE] = V8_TAGGED_SIZE_NAME,
                                        [V8_FUNCTION_SHARED] = V8_FUNCTION_SHARED_NAME,
                                        [V8_SHARED_FLAGS] = V8_SHARED_FLAGS_NAME};
    struct finder *const finder = view.state;
    /* The library may have found a copy whose module has yet to be scanned. */
    if (runtime_find(view, &finder->finding, names, COUNT_OF(names)) ||
        (finder->status == ABSENT && finder->finding.symbols[V8_MAJOR])) {
        forget_functions(&finder->v8);
        finder->status = examine(view);
    }
}

/* They must be read before they are collected, or their thread ends. */
static bool meets_new_functions(struct finder *finder)
{
    const size_t count = v8_function_count(&finder->v8.places.functions);
    const int64_t now_ns = monotonic_ns();
    if (count != finder->function_count || finder->hurry_until_ns == 0)
        finder->hurry_until_ns = now_ns + HURRY_NS;
    finder->function_count = count;
    return now_ns < finder->hurry_until_ns;
}

static bool tick(struct runtime_view view)
{
    struct finder *const finder = view.state;
    refresh(view);
    if (finder->status != READABLE)
        return false;
    finder->v8.heap.bytes_left = READ_BYTES_PER_TICK;
    if (v8_places_are_crowded(&finder->v8.places))
        forget_functions(&finder->v8);
    look_for_perf_map(view);
    return meets_new_functions(finder);
}

static size_t claim(void *context, struct pprofd_range *ranges, size_t capacity)
{
    const struct v8 *const v8 = context;
    return v8_claim_code(&v8->builtins, v8->process->space, ranges, capacity);
}

static enum pprofd_trace_result step(void *context, struct pprofd_trace *trace)
{
    return v8_step(context, trace);
}

static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    const struct v8 *const v8 = context;
    const struct v8_functions *const functions = &v8->places.functions;
    if (frame->id == V8_WASM_FRAME || frame->id == V8_REGEXP_FRAME) {
        (void)snprintf(info->name, sizeof info->name, "%s",
                       frame->id == V8_WASM_FRAME ? "[WebAssembly]" : "[regular expression]");
        return 0;
    }
    const uint32_t number = (uint32_t)frame->id;
    if (frame->id >> V8_EDITION_SHIFT != v8->edition || number == 0 ||
        number > v8_function_count(functions))
        return -ESTALE;
    const uint32_t script = v8_function(functions, number)->script;
    (void)snprintf(info->name, sizeof info->name, "%s", v8_function_name(functions, number));
    (void)snprintf(info->file, sizeof info->file, "%s",
                   script ? v8_script_file(&functions->scripts, script) : "");
    info->line = (int)frame->detail;
    return 0;
}

static const struct pprofd_tracer *tracer(struct runtime_view view)
{
    struct finder *const finder = view.state;
    refresh(view);
    if (finder->status != READABLE)
        return NULL;
    finder->tracer = (struct pprofd_tracer){.size = sizeof finder->tracer,
                                            .name = "JavaScript",
                                            .context = &finder->v8,
                                            .describe = describe,
                                            .flags = PPROFD_TRACER_NOTES,
                                            .claim = claim,
                                            .step = step};
    return &finder->tracer;
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    const struct finder *const finder = view.state;
    const struct v8_load *const load = &finder->v8.heap.layout.load;
    const pid_t pid = view.process->pid;
    struct reason comment;
    if (finder->status == UNREADABLE && load->major == 0)
        explain(&comment, 0,
                "the JavaScript frames of process %d are not shown: its memory cannot be read",
                pid);
    else if (finder->status == UNREADABLE)
        explain(&comment, 0,
                "process %d runs V8 %d.%d, and only its native frames are shown: pprofd reads the "
                "V8 of Node.js 18, 20, 22 and 24, on x86-64 and without pointer compression",
                pid, load->major, load->minor);
    else if (finder->status == HAS_PERF_MAP)
        explain(&comment, 0,
                "the JavaScript frames of process %d are named by its perf map; without one they "
                "have files, lines and inlined functions",
                pid);
    else if (finder->status == READABLE && !view.process->channel)
        explain(&comment, 0,
                "the JavaScript functions of process %d are read just after each sample, so one "
                "that may have changed by then is [unknown JavaScript code], as is the first "
                "sample in each script. `pprofd run` names those too",
                pid);
    else
        return;
    take(context, comment.text);
}

/* The next program may have its V8 at the same addresses. */
static void forget(struct runtime_view view)
{
    struct finder *const finder = view.state;
    forget_functions(&finder->v8);
    finder->status = ABSENT;
    finder->finding = (struct runtime_finding){.load_count = finder->finding.load_count};
}

const struct runtime v8_runtime = {
    .state_size = sizeof(struct finder),
    .tick = tick,
    .refresh = refresh,
    .tracer = tracer,
    .explain = explain_gaps,
    .pause = forget,
    .free = forget,
};
