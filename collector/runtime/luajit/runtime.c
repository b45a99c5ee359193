#include "collector/runtime/luajit/runtime.h"

#include "collector/base/clock.h"
#include "collector/base/explain.h"
#include "collector/runtime/finding.h"
#include "collector/runtime/luajit/frames.h"
#include "collector/runtime/luajit/interpreter.h"
#include "collector/runtime/luajit/objects.h"

#include <errno.h>

enum {
    AREAS_MAX = 4096,
    EXACT_CLAIMS_MAX = 32, /* with more areas, a claim also covers what lies between them */
    HURRY_NS = 2 * SECOND_NS,
};

struct luajit_process {
    uint64_t surveyed; /* a hash of the address space as it was then */
    struct luajit_interpreter interpreter;
    uint64_t module_serial; /* the interpreter's; 0 while there is none */
    bool is_unreadable;
    struct buffer areas; /* of machine code, as struct function_range, in order; some have gone */
    struct luajit_traces *traces;
    struct runtime_view view;
    struct pprofd_tracer tracer;
};

static uint64_t serial_of(struct runtime_view view, const struct placement *placement)
{
    const struct module *const module =
        placement ? modules_get(view.process->space->modules, placement->module) : NULL;
    return module && placement->is_elf ? module->info.serial : 0;
}

static const struct placement *placement_now(struct runtime_view view, uint64_t address)
{
    return address_space_find(view.process->space, address, view.process->space->generation);
}

static bool has_interpreter(struct runtime_view view)
{
    const struct luajit_process *const process = view.state;
    return process->module_serial != 0 &&
           process->module_serial ==
               serial_of(view, placement_now(view, process->interpreter.code.start));
}

static void adopt(struct runtime_view view, const struct placement *placement,
                  const struct luajit_interpreter *interpreter)
{
    struct luajit_process *const process = view.state;
    process->is_unreadable |= !interpreter->is_supported;
    if (!process->traces && interpreter->is_supported)
        process->traces = pages_allocate(sizeof *process->traces);
    if (!process->traces || !interpreter->is_supported || has_interpreter(view))
        return;
    process->interpreter = *interpreter;
    process->module_serial = serial_of(view, placement);
    view.process->space->claims_are_stale = true;
}

/* A program may run nothing but traces for as long as it is sampled. */
static void search_module(struct runtime_view view, const struct placement *placement)
{
    struct unwinder *const unwinder = view.process->unwinder;
    const uint64_t serial = serial_of(view, placement);
    uint64_t *const offset = &view.search->modules[placement->module].value;
    if (serial != 0 && view.search->modules[placement->module].serial != serial) {
        const uint64_t start = luajit_interpreter_find(unwinder, placement);
        view.search->modules[placement->module].serial = serial;
        *offset = start ? start - placement->bias : 0;
    }
    if (serial == 0 || *offset == 0)
        return;
    struct luajit_interpreter interpreter;
    if (luajit_interpreter_is(unwinder, placement,
                              function_range_find(unwinder, placement, placement->bias + *offset),
                              &interpreter))
        adopt(view, placement, &interpreter);
}

static bool is_in_area(const struct luajit_process *process, uint64_t address)
{
    const struct function_range *const areas = process->areas.data;
    for (size_t i = 0; i < BUFFER_COUNT(&process->areas, struct function_range); i++)
        if (address >= areas[i].start && address < areas[i].limit)
            return true;
    return false;
}

/* Kept in order as it grows, since qsort may call the host's malloc. */
static bool insert_area(struct buffer *areas, struct function_range area)
{
    struct function_range *place = buffer_extend(areas, sizeof area);
    if (!place)
        return false;
    for (; place != areas->data && place[-1].start > area.start; place--)
        *place = place[-1];
    *place = area;
    return true;
}

/* Returns its size, or 0 if no area begins there. */
static uint64_t add_area(struct runtime_view view, uint64_t start, uint64_t limit)
{
    struct luajit_process *const process = view.state;
    struct luajit_area_head head;
    if (process_read(view.process->space->memory, start, &head, sizeof head) != sizeof head ||
        (head.previous | head.size) % PAGE_BYTES_MIN != 0 || head.previous >> FRAME_OFFSET_BITS ||
        head.size == 0 || head.size > limit - start)
        return 0;
    if (is_in_area(process, start) && is_in_area(process, start + head.size - 1))
        return head.size;
    if (!insert_area(&process->areas, (struct function_range){start, start + head.size}))
        return 0;
    view.process->space->claims_are_stale = true;
    return head.size;
}

static void find_areas(struct runtime_view view)
{
    struct luajit_process *const process = view.state;
    struct buffer *const areas = &process->areas;
    const struct buffer *const list = &view.process->space->placements;
    const struct placement *const placements = list->data;
    if (BUFFER_COUNT(areas, struct function_range) >= AREAS_MAX)
        areas->size = 0;
    for (size_t i = 0; i < BUFFER_COUNT(list, struct placement); i++)
        for (uint64_t start = placements[i].start, size = !placements[i].is_elf;
             size > 0 && start < placements[i].limit &&
             BUFFER_COUNT(areas, struct function_range) < AREAS_MAX;
             start += size)
            size = add_area(view, start, placements[i].limit);
}

static void seek_code(struct runtime_view view)
{
    struct luajit_process *const process = view.state;
    const struct buffer *const list = &view.process->space->placements;
    const uint64_t surveyed = runtime_hash_code(view);
    if (process->surveyed == surveyed)
        return;
    process->surveyed = surveyed;
    for (size_t i = 0; i < BUFFER_COUNT(list, struct placement) && !has_interpreter(view); i++)
        search_module(view, (const struct placement *)list->data + i);
    if (has_interpreter(view))
        find_areas(view);
}

static int learn(struct runtime_view view, const struct placement *placement, uint64_t address,
                 rule_receiver *receive, void *receiver)
{
    struct unwinder *const unwinder = view.process->unwinder;
    struct luajit_interpreter interpreter;
    if (!placement->is_elf ||
        !luajit_interpreter_is(unwinder, placement,
                               function_range_find(unwinder, placement, address), &interpreter))
        return -ENOENT;
    adopt(view, placement, &interpreter);
    return luajit_interpreter_learn(unwinder, placement, &interpreter, receive, receiver);
}

static bool meets_module(const struct address_space *space, uint64_t start, uint64_t limit)
{
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        if (placements[i].is_elf && start < placements[i].limit && limit > placements[i].start)
            return true;
    return false;
}

static size_t claim(void *context, struct pprofd_range *ranges, size_t capacity)
{
    const struct luajit_process *const process = context;
    const struct address_space *const space = process->view.process->space;
    const struct function_range *const areas = process->areas.data,
                                       exit = process->interpreter.exit;
    const size_t area_count = BUFFER_COUNT(&process->areas, struct function_range);
    size_t count = 0;
    if (capacity == 0 || !has_interpreter(process->view))
        return 0;
    ranges[count++] = (struct pprofd_range){exit.start, exit.limit - exit.start};
    for (size_t i = 0; i < area_count; i++) {
        struct pprofd_range *const last = &ranges[count - 1];
        if (count > 1 && area_count > EXACT_CLAIMS_MAX &&
            !meets_module(space, last->start, areas[i].limit))
            last->size = MAXIMUM(last->size, areas[i].limit - last->start);
        else if (count < capacity && !meets_module(space, areas[i].start, areas[i].limit))
            ranges[count++] =
                (struct pprofd_range){areas[i].start, areas[i].limit - areas[i].start};
    }
    return count;
}

static enum pprofd_trace_result step(void *context, struct pprofd_trace *request)
{
    struct luajit_process *const process = context;
    const struct luajit_walk walk = {process->view.process->unwinder, process->interpreter.code};
    const uint64_t address = request->registers->pc - !request->interrupted;
    if (address >= process->interpreter.exit.start && address < process->interpreter.exit.limit)
        return luajit_step_from_exit(&walk, request);
    seek_code(process->view);
    return is_in_area(process, address) ? luajit_step_from_trace(&walk, process->traces, request)
                                        : PPROFD_TRACE_EMPTY;
}

static const struct pprofd_tracer *tracer(struct runtime_view view)
{
    struct luajit_process *const process = view.state;
    if (!process->traces)
        return NULL;
    process->view = view;
    process->tracer = (struct pprofd_tracer){.size = sizeof process->tracer,
                                             .name = "LuaJIT",
                                             .context = process,
                                             .claim = claim,
                                             .step = step};
    return &process->tracer;
}

/* Also for the stubs by which traces exit, and for a trace that has gone. */
static const char *name_code(struct runtime_view view, uint64_t address, int64_t time_ns)
{
    const struct luajit_process *const process = view.state;
    if (!is_in_area(process, address))
        return NULL;
    const char *const name =
        luajit_traces_name(process->traces, view.process->space->memory, address, time_ns);
    return name ? name : "[LuaJIT trace]";
}

static bool tick(struct runtime_view view)
{
    const struct luajit_process *const process = view.state;
    return process->traces && monotonic_ns() - process->traces->flushed_ns < HURRY_NS;
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    struct reason comment;
    if (!((const struct luajit_process *)view.state)->is_unreadable)
        return;
    explain(&comment, 0,
            "stacks through the LuaJIT traces of process %d end early: pprofd steps over those of "
            "LuaJIT 2.1 on x86-64, built with 64-bit references and unwind tables, as by default",
            view.process->pid);
    take(context, comment.text);
}

static void free_state(struct runtime_view view)
{
    struct luajit_process *const process = view.state;
    if (process->traces)
        luajit_traces_free(process->traces);
    pages_free(process->traces, sizeof *process->traces);
    buffer_free(&process->areas);
    *process = (struct luajit_process){0};
}

const struct runtime luajit_runtime = {
    .state_size = sizeof(struct luajit_process),
    .tick = tick,
    .seek_code = seek_code,
    .name_code = name_code,
    .tracer = tracer,
    .learn = learn,
    .explain = explain_gaps,
    .pause = free_state,
    .free = free_state,
};
