#include "collector/runtime/perl/runtime.h"

#include "collector/base/explain.h"
#include "collector/runtime/finding.h"
#include "collector/runtime/loop_code.h"
#include "collector/runtime/noted_tracer.h"
#include "collector/runtime/perl/perl.h"

#include <string.h>

struct finder {
    struct noted_tracer noted;
    struct runtime_finding finding;
    struct perl_load load;
    bool is_readable;  /* `load` holds */
    bool was_readable; /* so records may have its frames */
    uint8_t version;
    uint64_t eval_block;
    struct loop_code loop, debugging_loop, catcher;
};

static uint64_t find_thread_values(const struct address_space *space)
{
    const struct placement *const placements = space->placements.data;
    uint64_t address = 0;
    for (size_t i = 0; !address && i < BUFFER_COUNT(&space->placements, struct placement); i++)
        address = placement_find_export(space, &placements[i], PERL_THREAD_VALUES_NAME);
    return address;
}

static void refresh(struct runtime_view view)
{
    static const char *const names[PERL_OWN_SYMBOLS] = {
        [PERL_LOOP] = "Perl_runops_standard", [PERL_DEBUGGING_LOOP] = "Perl_runops_debug",
        [PERL_MINOR_VERSION] = "PL_version",  [PERL_FIRST_INTERPRETER] = "PL_curinterp",
        [PERL_THREAD_KEY] = "PL_thr_key",     [PERL_OPS] = "PL_ppaddr"};
    struct finder *const finder = view.state;
    if (!runtime_find(view, &finder->finding, names, COUNT_OF(names)))
        return;
    uint64_t symbols[PERL_SYMBOLS];
    struct runtime_load load = {0};
    memcpy(symbols, finder->finding.symbols, sizeof symbols);
    if (symbols[PERL_LOOP] && !finder->finding.is_linked)
        symbols[PERL_THREAD_VALUES] = find_thread_values(view.process->space);
    finder->is_readable = symbols[PERL_LOOP] && perl_identify(view.process->space->memory, symbols,
                                                              &load, &finder->version);
    finder->eval_block = symbols[PERL_EVAL_BLOCK];
    finder->was_readable |= finder->is_readable;
    memcpy(&finder->load, &load, sizeof finder->load);
    if (finder->is_readable && !finder->finding.is_linked)
        runtime_publish(view, &finder->finding, &load);
}

static enum pprofd_trace_result trace(void *context, struct pprofd_trace *request)
{
    const struct finder *const finder = context;
    return finder->is_readable ? perl_trace(&finder->load, finder->noted.notes, request)
                               : PPROFD_TRACE_EMPTY;
}

static const struct pprofd_tracer *tracer(struct runtime_view view)
{
    const struct finder *const finder = view.state;
    refresh(view);
    /* The library may have identified an interpreter whose memory is closed to the gatherer. */
    return finder->was_readable || (finder->finding.is_linked && runtime_is_traced(view))
               ? noted_tracer_get(view, "Perl", trace)
               : NULL;
}

static bool is_in_loop(struct runtime_view view, frame_t frame)
{
    struct finder *const finder = view.state;
    const uint64_t *const symbols = finder->finding.symbols;
    return loop_code_holds(view, &finder->loop, symbols[PERL_LOOP], frame) ||
           loop_code_holds(view, &finder->debugging_loop, symbols[PERL_DEBUGGING_LOOP], frame);
}

/* An eval in code that C called needs a native frame to catch for it, and that function carries on
 * with the same sub in another loop. It is not exported, but an eval's op calls it, or jumps to it
 * so that it seems to come straight from the loop. */
static bool is_loop(struct runtime_view view, const frame_t *native, size_t count)
{
    struct finder *const finder = view.state;
    return is_in_loop(view, native[0]) &&
           !(count > 2 && (is_in_loop(view, native[2]) ||
                           loop_code_calls(view, &finder->catcher, finder->eval_block, native[1])));
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    const struct finder *const finder = view.state;
    const uint64_t *const symbols = finder->finding.symbols;
    struct reason comment;
    if (!symbols[PERL_LOOP] || finder->is_readable || runtime_is_traced(view))
        return;
    if (finder->version == 0)
        explain(
            &comment, 0,
            "process %d runs a Perl whose version cannot be read, so only its C frames are shown",
            view.process->pid);
    else
        explain(&comment, 0,
                "process %d runs Perl 5.%u%s, so only its C frames are shown: pprofd reads the "
                "frames of Perl 5.36 to 5.44, built with threads",
                view.process->pid, finder->version,
                symbols[PERL_THREAD_KEY] ? "" : " without threads");
    take(context, comment.text);
}

const struct runtime perl_runtime = {
    .state_size = sizeof(struct finder),
    .refresh = refresh,
    .tracer = tracer,
    .is_loop = is_loop,
    .explain = explain_gaps,
    .pause = noted_tracer_free,
    .free = noted_tracer_free,
};
