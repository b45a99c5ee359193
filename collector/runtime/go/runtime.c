#include "collector/runtime/go/runtime.h"

#include "collector/base/explain.h"
#include "collector/runtime/finding.h"
#include "collector/runtime/go/module.h"
#include "collector/runtime/go/stacks.h"

#include <errno.h>
#include <string.h>

enum { OPEN_MODULES_MAX = 4 };

/* What the search remembers of a file: one of these, or the address of its module's description. */
enum { NOT_GO, UNKNOWN_FORMAT };

struct go_process {
    uint64_t surveyed; /* a hash of the address space as it was then */
    bool has_go;       /* or had */
    bool has_unknown_format;
    bool has_lost_callers;
    size_t next_module;
    struct go_module *modules[OPEN_MODULES_MAX];
    struct runtime_finding finding;
};

static uint64_t examine(int fd, uint64_t bias)
{
    if (!go_file_is_go(fd))
        return NOT_GO;
    struct go_table *const table = pages_allocate(sizeof *table);
    const uint64_t found = table && go_file_open(&table->file, fd, bias) &&
                                   go_table_open(table, go_table_find(&table->file))
                               ? table->module_data
                               : UNKNOWN_FORMAT;
    pages_free(table, sizeof *table);
    return found;
}

/* Returns the address of its description, or 0. */
static uint64_t identify(struct runtime_view view, const struct placement *placement)
{
    struct go_process *const process = view.state;
    struct modules *const modules = view.process->space->modules;
    struct module *const module = modules_get(modules, placement->module);
    if (!module || !placement->is_elf)
        return 0;
    uint64_t *const found = &view.search->modules[placement->module].value;
    if (view.search->modules[placement->module].serial != module->info.serial) {
        const int fd = modules_file(modules, module);
        if (fd < 0)
            return 0;
        view.search->modules[placement->module].serial = module->info.serial;
        *found = examine(fd, module->info.bias);
    }
    process->has_go |= *found != NOT_GO;
    process->has_unknown_format |= *found == UNKNOWN_FORMAT;
    return *found == UNKNOWN_FORMAT ? 0 : *found;
}

static struct go_module *open_module(struct go_process *process, const struct module_info *info,
                                     int fd, uint64_t module_data)
{
    for (size_t i = 0; i < OPEN_MODULES_MAX; i++)
        if (process->modules[i] && process->modules[i]->serial == info->serial)
            return process->modules[i];
    struct go_module **const slot = &process->modules[process->next_module++ % OPEN_MODULES_MAX];
    pages_free(*slot, sizeof **slot);
    struct go_module *const module = *slot = pages_allocate(sizeof *module);
    if (!module || !go_file_open(&module->table.file, fd, info->bias) ||
        !go_table_open(&module->table, module_data))
        return NULL;
    module->serial = info->serial;
    return module;
}

/* `placement` may be null. */
static bool open_code(struct runtime_view view, const struct placement *placement,
                      struct go_code *code)
{
    struct modules *const modules = view.process->space->modules;
    const uint64_t module_data = placement ? identify(view, placement) : 0;
    if (module_data == 0)
        return false;
    struct module *const module = modules_get(modules, placement->module);
    const int fd = modules_file(modules, module);
    *code = (struct go_code){view.process->unwinder, placement,
                             open_module(view.state, &module->info, fd, module_data)};
    if (code->module)
        code->module->table.file.fd = fd;
    return code->module;
}

/* Tells the host part of a library that was loaded after the program began. */
static void publish(struct runtime_view view)
{
    struct go_process *const process = view.state;
    const struct address_space *const space = view.process->space;
    const struct placement *const placements = space->placements.data;
    struct channel *const channel = view.process->channel;
    if (!channel || channel->linked_runtimes & 1U << view.number)
        return;
    uint64_t function = 0;
    for (size_t i = 0; !function && i < BUFFER_COUNT(&space->placements, struct placement); i++)
        if (identify(view, &placements[i]))
            function = placement_find_export(space, &placements[i], GO_TOP_OF_STACK);
    struct runtime_load load = {0};
    if (function == 0 || function == process->finding.symbols[0] ||
        !go_stacks_identify(space->memory, function, &load))
        return;
    process->finding.symbols[0] = function;
    runtime_publish(view, &process->finding, &load);
}

static void refresh(struct runtime_view view)
{
    struct go_process *const process = view.state;
    const struct address_space *const space = view.process->space;
    const struct placement *const placements = space->placements.data;
    const uint64_t surveyed = runtime_hash_code(view);
    if (process->surveyed == surveyed)
        return;
    process->surveyed = surveyed;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++)
        identify(view, &placements[i]);
    if (process->has_go)
        publish(view);
}

static bool tick(struct runtime_view view)
{
    refresh(view);
    return false;
}

static int learn(struct runtime_view view, const struct placement *placement, uint64_t address,
                 rule_receiver *receive, void *receiver)
{
    struct go_code code;
    return open_code(view, placement, &code) ? go_learn(&code, address, receive, receiver)
                                             : -ENOENT;
}

static void insert_frame(struct walk *walk, uint32_t place, uint64_t address)
{
    uint64_t *const pointers = walk->stack_pointers;
    const size_t moved_bytes = (walk->count++ - place) * sizeof address;
    memmove(walk->addresses + place + 1, walk->addresses + place, moved_bytes);
    walk->addresses[place] = address;
    if (pointers)
        memmove(pointers + place + 1, pointers + place, moved_bytes);
}

static int add_skipped_callers(struct runtime_view view, const struct raw_stack *stack,
                               struct walk *walk, int end)
{
    const uint64_t *const addresses = walk->addresses;
    const struct placement *placement = NULL;
    bool is_go = false;
    for (uint32_t i = 0; i + 1 < walk->count; i++) {
        if (!placement || addresses[i] < placement->start || addresses[i] >= placement->limit) {
            placement = address_space_find(view.process->space, addresses[i], stack->generation);
            is_go = placement && identify(view, placement);
        }
        if (!is_go)
            continue;
        struct go_code code;
        const struct rule rule =
            unwinder_rule(view.process->unwinder, placement, addresses[i], true);
        if (!go_rule_skips_caller(&rule))
            continue;
        const uint64_t caller = open_code(view, placement, &code)
                                    ? go_find_skipped_caller(&code, i > 0 ? addresses[i - 1] : 0,
                                                             addresses[i], addresses[i + 1])
                                    : 0;
        if (caller == 0) {
            walk->count = i + 1;
            return MARKER_OTHER_STACK;
        }
        if (walk->count == STACK_FRAMES_MAX) {
            walk->count--;
            end = MARKER_TRUNCATED;
        }
        insert_frame(walk, i + 1, caller);
    }
    return end;
}

static int amend(struct runtime_view view, const struct raw_stack *stack, struct walk *walk,
                 int end)
{
    struct go_process *const process = view.state;
    struct go_code code;
    refresh(view);
    if (!process->has_go || walk->count == 0)
        return end;
    const uint64_t last = walk->addresses[walk->count - 1];
    if (end != WALK_ROOT && stack->chain &&
        open_code(view, address_space_find(view.process->space, last, stack->generation), &code))
        end = go_follow_chain(&code, stack, walk, end);
    process->has_lost_callers |= stack->chain && end == MARKER_OTHER_STACK;
    return add_skipped_callers(view, stack, walk, end);
}

static bool wants_chain(struct runtime_view view)
{
    refresh(view);
    return ((const struct go_process *)view.state)->has_go;
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    const struct go_process *const process = view.state;
    const pid_t pid = view.process->pid;
    struct reason comment;
    if (process->has_unknown_format)
        explain(&comment, 0,
                "process %d has Go code whose table cannot be read, so its stacks may lack names "
                "and callers: pprofd reads those of Go 1.18 and later",
                pid);
    else if (process->has_lost_callers)
        explain(&comment, 0,
                "some stacks of process %d end where Go changes stacks, as between Go and C: a "
                "perf event copies only one. `pprofd run` reads them all, if the program has cgo "
                "and is linked dynamically",
                pid);
    else
        return;
    take(context, comment.text);
}

static void free_state(struct runtime_view view)
{
    struct go_process *const process = view.state;
    for (size_t i = 0; i < OPEN_MODULES_MAX; i++)
        pages_free(process->modules[i], sizeof *process->modules[i]);
}

const struct runtime go_runtime = {
    .state_size = sizeof(struct go_process),
    .tick = tick,
    .refresh = refresh,
    .learn = learn,
    .amend = amend,
    .wants_chain = wants_chain,
    .explain = explain_gaps,
    .free = free_state,
};
