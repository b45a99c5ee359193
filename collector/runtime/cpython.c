#include "collector/runtime/cpython.h"

#include "collector/runtime/cpython_private.h"
#include "collector/runtime/symbol_search.h"
#include "collector/runtime/tracers.h"

#include <stdio.h>

enum { LOADS_MAX = 16, FIRST_CANDIDATE = 0xc0 /* a release level; layouts are settled by then */ };

/* An interpreter that was there before the agent is found as the agent is linked, for nothing and
 * in time for the first sample. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#pragma GCC visibility push(default)
extern const char Py_Version[] __attribute__((weak));
extern const char _PyRuntime[] __attribute__((weak));
extern const char PyCode_Type[] __attribute__((weak));
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static const struct pprofd_tracer tracer = {.size = sizeof tracer,
                                            .name = "Python",
                                            .trace = cpython_trace,
                                            .describe = cpython_describe,
                                            .flags = PPROFD_TRACER_ANY_THREAD};

static struct {
    struct cpython loads[LOADS_MAX]; /* a handler may still be reading an earlier one */
    size_t load_count;
    struct symbol_search search;
    int64_t scanned_ns;
    uint64_t found; /* an address in the interpreter that was last found */
    bool linked;
    char unsupported[64];
} finder;

static uint64_t read_word(pid_t tid, uint64_t address)
{
    uint64_t word = 0;
    process_read(tid, address, &word, sizeof word);
    return word;
}

static const struct cpython_layout *find_layout(uint64_t version)
{
    for (size_t i = 0; i < COUNT_OF(cpython_layouts); i++)
        if (version >> 16 == (3U << 8 | cpython_layouts[i].minor) &&
            (uint8_t)version >= FIRST_CANDIDATE)
            return &cpython_layouts[i];
    return NULL;
}

static void switch_on(pid_t tid, struct cpython python)
{
    const struct cpython_lists *const lists = &python.layout->lists;
    python.lists = *lists;
    if (python.layout->lists_indirect)
        python.lists = (struct cpython_lists){
            (uint32_t)read_word(tid, python.runtime + lists->first_interpreter),
            (uint32_t)read_word(tid, python.runtime + lists->next_interpreter),
            (uint32_t)read_word(tid, python.runtime + lists->first_thread)};
    struct cpython *const load = &finder.loads[finder.load_count++ % LOADS_MAX];
    *load = python;
    atomic_store_explicit(&cpython_current, load, memory_order_release);
    if (finder.load_count == 1)
        tracers_add(&tracer);
}

/* Each argument is the address of that symbol, or 0. */
static void adopt(pid_t tid, uint64_t version_address, uint64_t runtime, uint64_t code_type)
{
    const uint64_t version = version_address ? read_word(tid, version_address) : 0;
    const struct cpython_layout *const layout = runtime && code_type ? find_layout(version) : NULL;
    const bool free_threaded =
        layout && layout->lists_indirect && read_word(tid, runtime + PYTHON_DEBUG_FREE_THREADED);
    if (version == 0)
        (void)snprintf(finder.unsupported, sizeof finder.unsupported, "%s",
                       version_address ? "Python where process_vm_readv is refused"
                                       : "a Python older than 3.11");
    else if (!layout || free_threaded)
        (void)snprintf(finder.unsupported, sizeof finder.unsupported, "%sPython %u.%u%s",
                       free_threaded ? "free-threaded " : "", (uint8_t)(version >> 24),
                       (uint8_t)(version >> 16),
                       (uint8_t)version < FIRST_CANDIDATE ? " before its release" : "");
    else
        switch_on(tid, (struct cpython){layout, .runtime = runtime, .code_type = code_type});
}

__attribute__((constructor)) static void adopt_linked(void)
{
    finder.linked = Py_Version != NULL;
    if (finder.linked)
        adopt(gettid(), (uintptr_t)Py_Version, (uintptr_t)_PyRuntime, (uintptr_t)PyCode_Type);
}

void cpython_look(const struct address_space *space)
{
    if (finder.linked || finder.scanned_ns == space->scanned_ns)
        return;
    finder.scanned_ns = space->scanned_ns;
    const struct placement *placement = space->placements.data;
    uint64_t found = 0;
    for (size_t i = 0; !found && i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        placement = (const struct placement *)space->placements.data + i;
        found = symbol_search_in(&finder.search, space, placement, "PyEval_EvalCode", 0);
    }
    if (found == finder.found)
        return;
    finder.found = found;
    finder.unsupported[0] = '\0';
    atomic_store_explicit(&cpython_current, NULL, memory_order_release);
    if (found)
        adopt(space->pid, placement_find_export(space, placement, "Py_Version"),
              placement_find_export(space, placement, "_PyRuntime"),
              placement_find_export(space, placement, "PyCode_Type"));
}

const char *cpython_unsupported(void)
{
    return finder.unsupported[0] ? finder.unsupported : NULL;
}
