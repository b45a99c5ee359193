#include "collector/runtime/ruby/runtime.h"

#include "collector/base/explain.h"
#include "collector/runtime/finding.h"
#include "collector/runtime/ruby/jit.h"
#include "collector/runtime/ruby/names.h"

#include <string.h>

enum {
    SEARCHES_MAX = 8,
    SEARCH_REST_NS = 20 * MILLISECOND_NS, /* after the first; it doubles */
    /* Ruby frees everything before it exits, so a short script must be named as it runs. */
    YOUTH_NS = 2 * SECOND_NS,
};

/* A copy of Ruby whose version is known. */
struct instance {
    struct runtime_load load;
    uint64_t iseq_class; /* the address of rb_cISeq, which is set late in its start-up */
    struct ruby_globals globals;
    struct ruby_classes classes;
    int searches;
    int64_t next_search_ns;
    int64_t found_ns;
    struct ruby_jit jit;
    int64_t jit_search_edition; /* rises as the mappings change */
    struct ruby_hints hints;
    /* These are set at each use, and one may be under way when another Ruby is found. */
    struct ruby ruby;
    struct memory_reader memory;
    struct ruby_names names;
    struct unwinder *unwinder;
    struct pprofd_tracer tracer;
};

struct finder {
    struct runtime_finding finding;
    char unsupported[RUBY_UNSUPPORTED_MAX];
    struct instance *instance; /* it outlasts its Ruby, since records may have its frames */
};

static struct ruby_load *load_of(struct instance *instance)
{
    return (struct ruby_load *)&instance->load;
}

static struct ruby_reader open_memory(struct runtime_view view, struct instance *instance)
{
    return ruby_open_memory(&instance->memory, &ruby_layouts[load_of(instance)->layout],
                            view.process->space->memory);
}

static struct pprofd_range find_data(const struct address_space *space, uint64_t variable)
{
    const struct placement *const placements = space->placements.data;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        const struct elf_layout *const layout = &placements[i].layout;
        if (!placements[i].is_elf || layout->segment_count == 0)
            continue;
        const uint64_t start = layout->segments[layout->segment_count - 1].address;
        if (variable - placements[i].bias >= start && variable - placements[i].bias < layout->limit)
            return (struct pprofd_range){placements[i].bias + start, layout->limit - start};
    }
    return (struct pprofd_range){0, 0};
}

static bool is_understood(const struct instance *instance)
{
    return instance->globals.vm && instance->globals.symbols && instance->classes.is_checked;
}

static void search_globals(struct runtime_view view, struct instance *instance)
{
    if (!instance->iseq_class || is_understood(instance) || instance->searches == SEARCHES_MAX ||
        monotonic_ns() < instance->next_search_ns)
        return;
    const struct ruby_reader reader = open_memory(view, instance);
    const uint64_t iseq_class = ruby_read_word(reader, instance->iseq_class);
    const struct pprofd_range data = find_data(view.process->space, instance->iseq_class);
    if (iseq_class == 0 || data.size == 0)
        return;
    instance->next_search_ns = monotonic_ns() + ((int64_t)SEARCH_REST_NS << instance->searches++);
    if (ruby_find_globals(reader, data, &instance->globals))
        ruby_classes_open(reader, &instance->globals, iseq_class, &instance->classes);
}

static void find(struct runtime_view view)
{
    static const char *const names[] = {[RUBY_API_VERSION] = "ruby_api_version",
                                        [RUBY_ISEQ_CLASS] = "rb_cISeq",
                                        [RUBY_FUNCTION] = "rb_funcall"};
    struct finder *const finder = view.state;
    const uint64_t *const symbols = finder->finding.symbols;
    if (!runtime_find(view, &finder->finding, names, COUNT_OF(names)))
        return;
    struct ruby_load load = {0};
    finder->unsupported[0] = '\0';
    const bool is_readable = symbols[RUBY_API_VERSION] &&
                             ruby_identify(view.process->space->memory, symbols[RUBY_API_VERSION],
                                           &load, finder->unsupported);
    if (!is_readable && !finder->instance && !runtime_is_traced(view))
        return;
    if (finder->instance)
        memset(finder->instance, 0, offsetof(struct instance, ruby));
    else if (!(finder->instance = pages_allocate(sizeof *finder->instance)))
        return;
    *load_of(finder->instance) = load;
    finder->instance->iseq_class = is_readable ? symbols[RUBY_ISEQ_CLASS] : 0;
    finder->instance->found_ns = monotonic_ns();
}

static void refresh(struct runtime_view view)
{
    struct finder *const finder = view.state;
    find(view);
    struct instance *const instance = finder->instance;
    if (!instance)
        return;
    search_globals(view, instance);
    struct ruby_load *const load = load_of(instance);
    if (load->vm == instance->globals.vm)
        return;
    load->vm = instance->globals.vm;
    load->threads_offset = instance->globals.threads_offset;
    if (!finder->finding.is_linked)
        runtime_publish(view, &finder->finding, &instance->load);
}

static bool tick(struct runtime_view view)
{
    refresh(view);
    const struct instance *const instance = ((const struct finder *)view.state)->instance;
    return instance && instance->iseq_class && monotonic_ns() - instance->found_ns < YOUTH_NS;
}

static enum pprofd_trace_result trace(void *context, struct pprofd_trace *request)
{
    return ruby_trace(&((const struct instance *)context)->ruby, request);
}

static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    return ruby_describe(&((const struct instance *)context)->names, frame, info);
}

static size_t claim(void *context, struct pprofd_range *ranges, size_t capacity)
{
    const struct instance *const instance = context;
    if (capacity == 0 || !instance->ruby.layout->jit_needs_steps)
        return 0;
    ranges[0] = instance->jit.regions[0];
    return ranges[0].size != 0;
}

static enum pprofd_trace_result step(void *context, struct pprofd_trace *request)
{
    const struct instance *const instance = context;
    return ruby_jit_step(instance->unwinder, instance->iseq_class, request);
}

static const struct pprofd_tracer *tracer(struct runtime_view view)
{
    refresh(view);
    struct instance *const instance = ((const struct finder *)view.state)->instance;
    if (!instance)
        return NULL;
    const struct ruby_reader reader = open_memory(view, instance);
    instance->ruby = (struct ruby){reader.layout, load_of(instance), &instance->hints, NULL};
    instance->names =
        (struct ruby_names){reader, &instance->globals, &instance->classes,
                            view.process->channel ? view.process->channel->notes : NULL};
    instance->unwinder = view.process->unwinder;
    instance->tracer = (struct pprofd_tracer){.size = sizeof instance->tracer,
                                              .name = "Ruby",
                                              .context = instance,
                                              .trace = trace,
                                              .describe = describe,
                                              .flags = PPROFD_TRACER_ANY_THREAD,
                                              .claim = claim,
                                              .step = step};
    return &instance->tracer;
}

/* A program may switch its JIT on at any time, which maps new code. So it is looked for again
 * after each change: once with a `sampled` of 0, and once with an address. */
static void search_jit(struct runtime_view view, struct instance *instance, uint64_t sampled)
{
    struct address_space *const space = view.process->space;
    const int64_t edition = 2 * (space->scanned_ns + space->generation) + (sampled != 0);
    if (!instance->iseq_class || instance->jit_search_edition >= edition)
        return;
    const bool was_known = instance->jit.regions[0].size != 0;
    instance->jit_search_edition = edition;
    ruby_find_jit(open_memory(view, instance), find_data(space, instance->iseq_class), space,
                  sampled, &instance->jit);
    space->claims_are_stale |= !was_known && instance->jit.regions[0].size != 0;
}

static void seek_code(struct runtime_view view)
{
    struct instance *const instance = ((const struct finder *)view.state)->instance;
    if (instance && instance->jit.regions[0].size == 0)
        search_jit(view, instance, 0);
}

/* Its loop is not exported, so any of its code counts. That would be wrong for its timer thread,
 * which is nearly always asleep. */
static bool implies_frames(struct runtime_view view, frame_t native)
{
    const struct finder *const finder = view.state;
    const struct address_space *const space = view.process->space;
    const struct placement *const code =
        address_space_find(space, finder->finding.symbols[RUBY_FUNCTION], space->generation);
    return !view.process->is_asleep && code && code->module == frame_module(native);
}

static const char *name_code(struct runtime_view view, uint64_t address, int64_t time_ns)
{
    (void)time_ns;
    struct instance *const instance = ((const struct finder *)view.state)->instance;
    if (instance && !ruby_jit_holds(&instance->jit, address))
        search_jit(view, instance, address);
    return instance && ruby_jit_holds(&instance->jit, address) ? "[Ruby JIT code]" : NULL;
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    const struct finder *const finder = view.state;
    const struct instance *const instance = finder->instance;
    struct reason comment;
    if (finder->unsupported[0] && runtime_is_traced(view))
        explain(&comment, 0,
                "the Ruby frames of process %d have no names: it was forked after changing its "
                "user, so reading its memory needs CAP_SYS_PTRACE",
                view.process->pid);
    else if (finder->unsupported[0])
        explain(&comment, 0,
                "process %d runs %s, so only its C frames are shown: pprofd reads the frames of "
                "Ruby 3.1 to 4.0, on x86-64",
                view.process->pid, finder->unsupported);
    else if (instance && instance->searches > 0 && !is_understood(instance))
        explain(&comment, 0,
                "the Ruby in process %d is not laid out as its version's usually is, so some of "
                "its frames or their names are missing",
                view.process->pid);
    else
        return;
    take(context, comment.text);
}

static void inherit(struct runtime_view view, struct runtime_view parent)
{
    struct finder *const finder = view.state;
    const struct instance *const theirs = ((const struct finder *)parent.state)->instance;
    if (!theirs)
        return;
    find(view);
    if (finder->instance && finder->instance->iseq_class == theirs->iseq_class) {
        finder->instance->globals = theirs->globals;
        finder->instance->classes = theirs->classes;
    }
    refresh(view);
}

/* A new program may have its Ruby at the same address, and its VM elsewhere. */
static void forget(struct runtime_view view)
{
    struct finder *const finder = view.state;
    pages_free(finder->instance, sizeof *finder->instance);
    *finder = (struct finder){.finding.load_count = finder->finding.load_count};
}

const struct runtime ruby_runtime = {
    .state_size = sizeof(struct finder),
    .tick = tick,
    .refresh = refresh,
    .seek_code = seek_code,
    .name_code = name_code,
    .tracer = tracer,
    .implies_frames = implies_frames,
    .explain = explain_gaps,
    .inherit = inherit,
    .pause = forget,
    .free = forget,
};
