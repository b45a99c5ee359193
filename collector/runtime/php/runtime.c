#include "collector/runtime/php/runtime.h"

#include "collector/base/explain.h"
#include "collector/runtime/finding.h"
#include "collector/runtime/loop_code.h"
#include "collector/runtime/memory_reader.h"
#include "collector/runtime/noted_tracer.h"
#include "collector/runtime/php/jit.h"
#include "collector/runtime/php/php.h"

#include <string.h>

struct finder {
    struct noted_tracer noted;
    struct runtime_finding finding;
    struct php_load load;
    bool is_readable;  /* it has all the symbols */
    bool was_readable; /* so records may have its frames */
    uint32_t api;      /* 0 until it has started */
    struct loop_code loop;
    struct unwinder *unwinder;
};

static void find(struct runtime_view view)
{
    static const char *const names[] = {[PHP_LOOP] = "execute_ex",
                                        [PHP_GLOBALS] = "executor_globals",
                                        [PHP_MODULES] = "module_registry",
                                        [PHP_GENERATOR_CLASS] = "zend_ce_generator"};
    struct finder *const finder = view.state;
    const uint64_t *const symbols = finder->finding.symbols;
    if (!runtime_find(view, &finder->finding, names, COUNT_OF(names)))
        return;
    memcpy(finder->load.symbols, symbols, sizeof finder->load.symbols);
    finder->api = 0;
    finder->is_readable =
        symbols[PHP_GLOBALS] && symbols[PHP_MODULES] && symbols[PHP_GENERATOR_CLASS];
    finder->was_readable |= finder->is_readable;
    if (finder->is_readable && !finder->finding.is_linked) {
        struct runtime_load load = {0};
        memcpy(&load, &finder->load, sizeof finder->load);
        runtime_publish(view, &finder->finding, &load);
    }
}

static void refresh(struct runtime_view view)
{
    struct finder *const finder = view.state;
    struct memory_reader reader = memory_reader_make(view.process->space->memory);
    find(view);
    if (finder->is_readable && finder->api == 0)
        finder->api = php_read_api(&finder->load, &reader.trace);
}

static enum pprofd_trace_result trace(void *context, struct pprofd_trace *request)
{
    struct finder *const finder = context;
    if (!finder->is_readable)
        return PPROFD_TRACE_EMPTY;
    if (finder->api == 0)
        finder->api = php_read_api(&finder->load, request);
    return php_trace(&finder->load, php_find_layout(finder->api), finder->noted.notes, request);
}

static size_t claim(void *context, struct pprofd_range *ranges, size_t capacity)
{
    const struct finder *const finder = context;
    return finder->is_readable ? php_jit_claim(&finder->unwinder->space, ranges, capacity) : 0;
}

static enum pprofd_trace_result step(void *context, struct pprofd_trace *request)
{
    const struct finder *const finder = context;
    return php_jit_step(finder->unwinder, finder->load.symbols[PHP_LOOP], request);
}

static const struct pprofd_tracer *tracer(struct runtime_view view)
{
    struct finder *const finder = view.state;
    find(view);
    if (!finder->was_readable || !noted_tracer_get(view, "PHP", trace))
        return NULL;
    finder->unwinder = view.process->unwinder;
    finder->noted.tracer.claim = claim;
    finder->noted.tracer.step = step;
    return &finder->noted.tracer;
}

static const char *name_code(struct runtime_view view, uint64_t address, int64_t time_ns)
{
    (void)time_ns;
    const struct address_space *const space = view.process->space;
    const struct placement *const code = ((const struct finder *)view.state)->is_readable
                                             ? address_space_find(space, address, space->generation)
                                             : NULL;
    return code && php_jit_owns(space, code->module) ? "[PHP JIT code]" : NULL;
}

static bool is_in_loop(struct runtime_view view, frame_t frame)
{
    struct finder *const finder = view.state;
    return loop_code_holds(view, &finder->loop, finder->load.symbols[PHP_LOOP], frame);
}

/* Until the JIT's code has been claimed, a walk by frame pointer shows it in place of the loop. */
static bool is_loop(struct runtime_view view, const frame_t *native, size_t count)
{
    const struct address_space *const space = view.process->space;
    return is_in_loop(view, native[0]) ||
           (count > 1 && php_jit_owns(space, frame_module(native[0])) &&
            !php_jit_owns(space, frame_module(native[1])) && !is_in_loop(view, native[1]));
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    static const char reach[] = "so only its C frames are shown: pprofd reads the frames of PHP "
                                "8.2 to 8.5, without thread safety";
    const struct finder *const finder = view.state;
    struct reason comment;
    if (finder->load.symbols[PHP_MODULES] && !finder->is_readable)
        explain(&comment, 0, "process %d runs a thread-safe PHP, %s", view.process->pid, reach);
    else if (finder->api != 0 && !php_find_layout(finder->api))
        explain(&comment, 0, "process %d runs a PHP with API %u, %s", view.process->pid,
                finder->api, reach);
    else
        return;
    take(context, comment.text);
}

static void inherit(struct runtime_view view, struct runtime_view parent)
{
    (void)parent;
    find(view);
}

const struct runtime php_runtime = {
    .state_size = sizeof(struct finder),
    .refresh = refresh,
    .name_code = name_code,
    .tracer = tracer,
    .is_loop = is_loop,
    .explain = explain_gaps,
    .inherit = inherit,
    .free = noted_tracer_free,
};
