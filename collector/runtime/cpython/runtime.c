#include "collector/runtime/cpython/runtime.h"

#include "collector/base/explain.h"
#include "collector/runtime/cpython/thread_names.h"
#include "collector/runtime/finding.h"
#include "collector/runtime/loop_code.h"

struct finder {
    struct runtime_finding finding;
    bool readable;     /* `load` holds */
    bool was_readable; /* so records may have its frames */
    char unsupported[PYTHON_UNSUPPORTED_MAX];
    struct runtime_load load;
    struct cpython python;
    struct process_memory memory;
    struct pprofd_tracer tracer;
    struct cpython_hints *hints;
    struct python_thread_names thread_names;
    struct loop_code loop;
};

static void refresh(struct runtime_view view)
{
    static const char *const names[] = {[PYTHON_EVAL] = "PyEval_EvalCode",
                                        [PYTHON_VERSION] = "Py_Version",
                                        [PYTHON_RUNTIME] = "_PyRuntime",
                                        [PYTHON_CODE_TYPE] = "PyCode_Type",
                                        [PYTHON_LOOP] = "_PyEval_EvalFrameDefault"};
    struct finder *const finder = view.state;
    const uint64_t *const symbols = finder->finding.symbols;
    if (!runtime_find(view, &finder->finding, names, COUNT_OF(names)))
        return;
    finder->unsupported[0] = '\0';
    python_thread_names_free(&finder->thread_names);
    if (symbols[PYTHON_EVAL] && !finder->hints)
        finder->hints = pages_allocate(sizeof *finder->hints);
    finder->readable =
        symbols[PYTHON_EVAL] && finder->hints &&
        cpython_identify(view.process->space->memory, symbols, &finder->load, finder->unsupported);
    finder->was_readable |= finder->readable;
    if (finder->readable && !finder->finding.is_linked)
        runtime_publish(view, &finder->finding, &finder->load);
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

static const struct pprofd_tracer *tracer(struct runtime_view view)
{
    struct finder *const finder = view.state;
    refresh(view);
    /* The library may have identified an interpreter whose memory is closed to the gatherer. */
    if (!finder->was_readable && !runtime_is_traced(view))
        return NULL;
    struct channel *const channel = view.process->channel;
    cpython_from_load(&finder->python, &finder->load, channel ? channel->notes : NULL,
                      finder->hints);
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

static bool implies_frames(struct runtime_view view, frame_t native)
{
    struct finder *const finder = view.state;
    return loop_code_holds(view, &finder->loop, finder->finding.symbols[PYTHON_LOOP], native);
}

static const char *name_thread(struct runtime_view view, pid_t tid)
{
    struct finder *const finder = view.state;
    return tracer(view) && finder->readable
               ? python_name_thread(&finder->thread_names, &finder->python, finder->memory, tid)
               : NULL;
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    const struct finder *const finder = view.state;
    struct reason comment;
    if (!finder->unsupported[0])
        return;
    if (runtime_is_traced(view))
        explain(&comment, 0,
                "the Python frames of process %d have no names: it was forked after changing its "
                "user, so reading its memory needs CAP_SYS_PTRACE",
                view.process->pid);
    else
        explain(&comment, 0,
                "process %d runs %s, so only its C frames are shown: pprofd reads the frames of "
                "CPython 3.11 to 3.14",
                view.process->pid, finder->unsupported);
    take(context, comment.text);
}

static void free_state(struct runtime_view view)
{
    struct finder *const finder = view.state;
    pages_free(finder->hints, sizeof *finder->hints);
    python_thread_names_free(&finder->thread_names);
}

const struct runtime cpython_runtime = {
    .state_size = sizeof(struct finder),
    .refresh = refresh,
    .tracer = tracer,
    .implies_frames = implies_frames,
    .name_thread = name_thread,
    .explain = explain_gaps,
    .free = free_state,
};
