#include "collector/runtime/hotspot/runtime.h"

#include "collector/base/explain.h"
#include "collector/runtime/finding.h"
#include "collector/runtime/generated/runtime.h"
#include "collector/runtime/hotspot/step.h"

#include <errno.h>

enum {
    /* A library's tables are filled in as it is loaded. The pause between tries doubles. */
    RETRY_NS_MIN = MILLISECOND_NS,
    RETRY_NS_MAX = 2 * SECOND_NS,
    STORE_RESERVE_BYTES = 512 << 10, /* for one sample */
    /* Samples in new code are lost if the VM collects before they are read. So the gatherer hurries
     * while more than about one in twenty finds any. */
    NOVELTY_PER_DISCOVERY = 20,
    NOVELTY_TO_HURRY = 100,
    NOVELTY_MAX = 400,
    HURRY_FOR_NS = SECOND_NS,
};

struct finder {
    struct runtime_finding finding;
    const struct runtime_process *process;
    struct jvm *jvm; /* null unless it can be read */
    struct pprofd_tracer tracer;
    int error; /* why not */
    int version;
    bool keeps_frame_pointers;
    bool has_perf_map; /* which is then used instead */
    int64_t retry_ns;
    int64_t retry_pause_ns;
    uint32_t editions; /* of stores so far, so that a frame's id never changes its meaning */
    uint32_t novelty;
    int64_t hurry_until_ns;
};

static void forget_jvm(struct finder *finder)
{
    pages_free(finder->jvm, sizeof *finder->jvm);
    finder->jvm = NULL;
    finder->error = finder->version = 0;
    finder->keeps_frame_pointers = finder->has_perf_map = false;
    finder->retry_ns = finder->retry_pause_ns = 0;
}

static int open_jvm(struct finder *finder, const struct address_space *space)
{
    const struct placement *const library =
        placement_of_variable(space, finder->finding.symbols[0]);
    struct vm vm = {0};
    /* Frames are stepped over by reading x86-64 code. */
    const int error = !arch_convention.has_decoder ? -ENOEXEC
                      : library                    ? vm_describe(&vm, space, library)
                                                   : -EAGAIN;
    finder->version = vm.version;
    if (error < 0)
        return error;
    finder->jvm = pages_allocate(sizeof *finder->jvm);
    if (!finder->jvm)
        return -ENOMEM;
    finder->jvm->vm = vm;
    finder->jvm->edition = ++finder->editions;
    return 0;
}

static void refresh(struct runtime_view view)
{
    static const char *const names[] = {"gHotSpotVMStructs"};
    struct finder *const finder = view.state;
    if (runtime_find(view, &finder->finding, names, COUNT_OF(names)))
        forget_jvm(finder);
    if (!finder->finding.symbols[0] || finder->jvm || monotonic_ns() < finder->retry_ns)
        return;
    finder->error = open_jvm(finder, view.process->space);
    finder->retry_pause_ns = MINIMUM(2 * finder->retry_pause_ns + RETRY_NS_MIN, RETRY_NS_MAX);
    finder->retry_ns =
        finder->error == -EAGAIN ? monotonic_ns() + finder->retry_pause_ns : INT64_MAX;
}

static bool tick(struct runtime_view view)
{
    struct finder *const finder = view.state;
    refresh(view);
    if (finder->keeps_frame_pointers && !finder->has_perf_map)
        finder->has_perf_map = generated_has_perf_map(view.process);
    if (!finder->jvm || finder->has_perf_map)
        return false;
    reuse_read_counts(&finder->jvm->reuse, &finder->jvm->vm);
    return monotonic_ns() < finder->hurry_until_ns;
}

/* By the time that there is one, the flags are final. */
static bool find_code_cache(struct finder *finder)
{
    struct jvm *const jvm = finder->jvm;
    if (jvm->code_start != 0)
        return true;
    const uint64_t start = vm_pointer(&jvm->vm, 0, CODE_CACHE_LOW);
    const uint64_t limit = vm_pointer(&jvm->vm, 0, CODE_CACHE_HIGH);
    if (start == 0 || limit <= start)
        return false;
    jvm->code_start = start;
    jvm->code_limit = limit;
    finder->keeps_frame_pointers = vm_flag_is_set(&jvm->vm, "PreserveFramePointer");
    return true;
}

/* No sample is in hand, so this is also when the store can be emptied. */
static size_t claim(void *context, struct pprofd_range *ranges, size_t capacity)
{
    struct finder *const finder = context;
    struct jvm *const jvm = finder->jvm;
    if (!jvm || finder->has_perf_map || capacity == 0 || !find_code_cache(finder))
        return 0;
    if (jvm->store_size > STORE_BYTES_MAX - STORE_RESERVE_BYTES) {
        memset(jvm->sites, 0, sizeof jvm->sites);
        jvm->store_size = 0;
        jvm->edition = ++finder->editions;
    }
    ranges[0] = (struct pprofd_range){jvm->code_start, jvm->code_limit - jvm->code_start};
    return 1;
}

static void weigh_novelty(struct finder *finder, bool has_discovered)
{
    if (!has_discovered) {
        finder->novelty -= finder->novelty > 0;
        return;
    }
    finder->novelty = MINIMUM(finder->novelty + NOVELTY_PER_DISCOVERY, NOVELTY_MAX);
    if (finder->novelty >= NOVELTY_TO_HURRY)
        finder->hurry_until_ns = monotonic_ns() + HURRY_FOR_NS;
}

static enum pprofd_trace_result step(void *context, struct pprofd_trace *trace)
{
    struct finder *const finder = context;
    struct jvm *const jvm = finder->jvm;
    if (!jvm)
        return PPROFD_TRACE_FAILURE;
    const uint64_t discoveries = jvm->discoveries;
    reuse_begin_sample(&jvm->reuse, &jvm->vm, finder->process->sample_ns,
                       finder->process->is_asleep);
    const enum pprofd_trace_result result = hotspot_step(jvm, trace);
    if (!finder->process->is_asleep)
        weigh_novelty(finder, jvm->discoveries != discoveries);
    return result;
}

static int describe(void *context, const struct pprofd_frame *frame, struct pprofd_frame_info *info)
{
    const struct finder *const finder = context;
    return finder->jvm ? hotspot_describe(finder->jvm, frame, info) : -ENOENT;
}

static const struct pprofd_tracer *tracer(struct runtime_view view)
{
    struct finder *const finder = view.state;
    refresh(view);
    if (!finder->jvm)
        return NULL;
    finder->process = view.process;
    finder->tracer = (struct pprofd_tracer){.size = sizeof finder->tracer,
                                            .name = "Java",
                                            .context = finder,
                                            .describe = describe,
                                            .claim = claim,
                                            .step = step};
    return &finder->tracer;
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    const struct finder *const finder = view.state;
    const pid_t pid = view.process->pid;
    struct reason comment;
    if (finder->has_perf_map)
        explain(
            &comment, 0,
            "process %d is named by its perf map; without one, or without "
            "-XX:+PreserveFramePointer, it also gets lines, and interpreted and inlined methods",
            pid);
    else if (finder->jvm && !reuse_can_date_code(&finder->jvm->vm))
        explain(&comment, 0,
                "the libjvm.so of process %d has no symbol table, so the first samples in each "
                "compiled method end in [missing Java frames]",
                pid);
    else if (finder->error == -ENOTSUP)
        explain(&comment, 0,
                "process %d runs HotSpot %d, so only its native frames are shown: pprofd reads the "
                "frames of 11, 17, 21 and 25",
                pid, finder->version);
    else if (finder->error < 0)
        explain(&comment, 0, "process %d runs HotSpot, but only its native frames are shown: %s",
                pid,
                finder->error == -ENOEXEC  ? "pprofd reads Java's on x86-64 alone"
                : finder->error == -ENOMEM ? "there was no memory to read Java's with"
                                           : "its description of itself cannot be read, or is not "
                                             "that of version 11, 17, 21 or 25");
    else
        return;
    take(context, comment.text);
}

static void forget(struct runtime_view view)
{
    struct finder *const finder = view.state;
    forget_jvm(finder);
    finder->finding = (struct runtime_finding){0};
}

const struct runtime hotspot_runtime = {
    .state_size = sizeof(struct finder),
    .tick = tick,
    .refresh = refresh,
    .tracer = tracer,
    .explain = explain_gaps,
    .pause = forget,
    .free = forget,
};
