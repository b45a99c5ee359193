#include "collector/runtime/cpython/runtime.h"

#include "collector/base/explain.h"
#include "collector/runtime/cpython/cpython.h"

struct finder {
    int64_t scanned_ns;
    uint64_t found;      /* an address in the interpreter that was last found */
    uint32_t load_count; /* the first place is for the process's own finding */
    bool readable;       /* `load` holds */
    bool was_readable;   /* so records may have its frames */
    char unsupported[PYTHON_UNSUPPORTED_MAX];
    struct python_load load;
    struct cpython python;
    struct process_memory memory;
    struct pprofd_tracer tracer;
    struct cpython_hints hints;
};

static void adopt(struct runtime_view view, const uint64_t symbols[PYTHON_SYMBOLS], bool publish)
{
    struct finder *const finder = view.state;
    finder->unsupported[0] = '\0';
    finder->readable =
        cpython_identify(view.process->space->memory, symbols, &finder->load, finder->unsupported);
    finder->was_readable |= finder->readable;
    if (finder->readable && publish)
        cpython_publish(view.process->channel, &finder->load, ++finder->load_count);
}

/* An interpreter that the program was linked with is found by the library, in time for the first
 * sample, and never goes. */
static bool adopt_linked(struct runtime_view view)
{
    struct finder *const finder = view.state;
    uint64_t symbols[PYTHON_SYMBOLS];
    for (size_t i = 0; i < PYTHON_SYMBOLS; i++)
        symbols[i] = view.process->channel->python_symbols[i];
    if (symbols[PYTHON_VERSION] != 0 && finder->found != symbols[PYTHON_VERSION]) {
        finder->found = symbols[PYTHON_VERSION];
        adopt(view, symbols, false);
    }
    return symbols[PYTHON_VERSION] != 0;
}

/* Looks among the modules, if they were scanned since it last did. */
static void refresh(struct runtime_view view)
{
    struct finder *const finder = view.state;
    const struct address_space *const space = view.process->space;
    if (!view.process->channel || adopt_linked(view) || finder->scanned_ns == space->scanned_ns)
        return;
    finder->scanned_ns = space->scanned_ns;
    const struct placement *placement = NULL;
    uint64_t found = 0;
    for (size_t i = 0; !found && i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        placement = (const struct placement *)space->placements.data + i;
        found = symbol_search_in(view.search, space, placement, "PyEval_EvalCode", 0);
    }
    if (found == finder->found)
        return;
    finder->found = found;
    finder->readable = false;
    finder->unsupported[0] = '\0';
    view.process->channel->python_load = 0;
    if (found)
        adopt(view,
              (const uint64_t[]){
                  [PYTHON_VERSION] = placement_find_export(space, placement, "Py_Version"),
                  [PYTHON_RUNTIME] = placement_find_export(space, placement, "_PyRuntime"),
                  [PYTHON_CODE_TYPE] = placement_find_export(space, placement, "PyCode_Type")},
              true);
}

static bool tick(struct runtime_view view)
{
    refresh(view);
    return false;
}

static enum pprofd_trace_result trace(void *context, struct pprofd_trace *request)
{
    const struct finder *const finder = context;
    return finder->readable ? cpython_trace(&finder->python, request) : PPROFD_TRACE_EMPTY;
}

static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    const struct finder *const finder = context;
    return cpython_describe(&finder->python, finder->memory, frame, info);
}

static const struct pprofd_tracer *tracer(struct runtime_view view, size_t number)
{
    struct finder *const finder = view.state;
    if (number != CPYTHON_TRACER || !view.process->channel)
        return NULL;
    refresh(view);
    /* The library may have identified an interpreter whose memory is closed to the gatherer. */
    if (!finder->was_readable && !view.process->channel->python_load)
        return NULL;
    cpython_from_load(&finder->python, &finder->load, view.process->channel, &finder->hints);
    finder->memory =
        finder->readable ? view.process->space->memory : (struct process_memory){.fd = -1};
    finder->tracer = (struct pprofd_tracer){.size = sizeof finder->tracer,
                                            .name = "Python",
                                            .context = finder,
                                            .trace = trace,
                                            .describe = describe,
                                            .flags = PPROFD_TRACER_ANY_THREAD};
    return &finder->tracer;
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    const struct finder *const finder = view.state;
    struct reason comment;
    if (!finder->unsupported[0])
        return;
    if (view.process->channel->python_load)
        explain(&comment, 0,
                "the Python frames of process %d have no names: it was forked after changing its "
                "user, so reading its memory needs CAP_SYS_PTRACE",
                view.process->pid);
    else
        explain(&comment, 0,
                "process %d runs %s, so only its C frames are shown: pprofd reads the frames of "
                "CPython 3.11 to 3.14, with the GIL",
                view.process->pid, finder->unsupported);
    take(context, comment.text);
}

static void inherit(struct runtime_view view, struct runtime_view parent)
{
    (void)parent;
    refresh(view);
}

const struct runtime cpython_runtime = {
    .state_size = sizeof(struct finder),
    .tick = tick,
    .refresh = refresh,
    .tracer = tracer,
    .explain = explain_gaps,
    .inherit = inherit,
};
