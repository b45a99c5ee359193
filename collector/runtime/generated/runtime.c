#include "collector/runtime/generated/runtime.h"

#include "collector/base/access.h"
#include "collector/base/explain.h"
#include "collector/base/time_budget.h"
#include "collector/channel/reader.h"
#include "collector/runtime/generated/gdb_jit.h"
#include "collector/runtime/generated/perf_map.h"
#include "collector/runtime/generated/sample_time.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
    DESCRIPTORS_MAX = 8,
    /* Reading the whole of a long GDB list takes at most this part of the time. */
    GDB_TIME_DIVISOR = 100,
    GDB_CHEAP_NS = 500 * MICROSECOND_NS,
    SAME_SAMPLE_NS = MILLISECOND_NS,       /* one refresh serves all the frames of a sample */
    NOTICES_NS_MAX = 100 * MILLISECOND_NS, /* for reading them at one time */
    CHURN_MEMORY_NS = 2 * SECOND_NS,
    START_TIME_SLACK_NS = 20 * MILLISECOND_NS,
};

#define LATELY_NS (60 * SECOND_NS)

struct generated {
    struct code_map names;
    struct perf_map perf_map;
    pid_t perf_map_pid;
    struct gdb_jit gdb;
    int64_t read_ns; /* this and the next are times as samples have them */
    int64_t gdb_read_ns;
    int64_t gdb_due_ns;
    int64_t churned_ns;
    int64_t refreshed_ns;
    uint64_t replacements;
    int64_t met_ns; /* the time of the last sample in generated code */
    bool met;
};

/* The budget keeps a producer from holding the gatherer here. */
static void take_notices(struct runtime_view view)
{
    struct generated *const generated = view.state;
    struct channel *const channel = view.process->channel;
    union code_notice_copy copy;
    struct time_budget budget = time_budget_begin(NOTICES_NS_MAX);
    while (channel && time_budget_allows(&budget) && channel_read_notice(channel, &copy) > 0) {
        const struct code_notice *const notice = &copy.notice;
        const struct code_range range = {
            notice->start, notice->size, {notice->time_ns, notice->time_ns + 1}, .prompt = true};
        code_map_add(&generated->names, &range, copy.name, CODE_NAME_MAX);
    }
}

static const char *directory_of(const struct address_space *space)
{
    return space->is_own ? "self" : space->directory;
}

static int64_t process_start_unix_ns(const struct address_space *space)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (proc_read(space->proc, &text, "%s/stat", directory_of(space)) < 0)
        return 0;
    return proc_ticks_ns(proc_stat_field(text.data, STAT_START_TIME)) + clock_ns(CLOCK_REALTIME) -
           clock_ns(CLOCK_BOOTTIME) - START_TIME_SLACK_NS;
}

/* Another process's /tmp is under its own root, while that can be seen. */
static void locate_perf_map(const struct runtime_process *process, struct perf_map *file)
{
    const struct address_space *const space = process->space;
    char root[sizeof space->directory + 8] = "";
    struct stat status;
    file->directory = space->root;
    if (!space->is_own) {
        (void)snprintf(root, sizeof root, "%s/root", space->directory);
        if (access_stat(space->proc, root, &status, 0) == 0)
            file->directory = space->proc;
        else
            strcpy(root, space->root == AT_FDCWD ? "" : ".");
    }
    (void)snprintf(file->path, sizeof file->path, "%s/tmp/perf-%d.map", root, process->inner_pid);

    CLEANUP(buffer_free) struct buffer text = {0};
    const char *const ids =
        !space->is_own && proc_read(space->proc, &text, "%s/status", space->directory) == 0
            ? proc_field(text.data, "Uid")
            : NULL;
    char *effective;
    if (space->is_own)
        file->user = geteuid();
    else if (ids && (strtoul(ids, &effective, 10), effective != ids))
        file->user = (uid_t)strtoul(effective, NULL, 10);
}

bool generated_has_perf_map(const struct runtime_process *process)
{
    struct perf_map file = {.user = geteuid()};
    locate_perf_map(process, &file);
    if (!perf_map_exists(&file))
        return false;
    file.born_unix_ns = process_start_unix_ns(process->space);
    return perf_map_exists(&file);
}

static void follow_perf_map(struct runtime_view view)
{
    struct generated *const generated = view.state;
    struct perf_map *const file = &generated->perf_map;
    if (generated->perf_map_pid != view.process->pid) {
        generated->perf_map_pid = view.process->pid;
        *file = (struct perf_map){.born_unix_ns = process_start_unix_ns(view.process->space),
                                  .user = geteuid()};
    }
    locate_perf_map(view.process, file);
    perf_map_follow(file, &generated->names, generated->read_ns);
}

static bool read_memory(void *context, uint64_t address, void *bytes, size_t size)
{
    const struct address_space *const space = context;
    return process_read(space->memory, address, bytes, size) == size;
}

static size_t find_descriptors(struct runtime_view view, uint64_t found[DESCRIPTORS_MAX])
{
    const struct address_space *const space = view.process->space;
    const struct placement *const placements = space->placements.data;
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        const uint64_t address = symbol_search_in(view.search, space, &placements[i],
                                                  GDB_JIT_SYMBOL, sizeof(struct gdb_descriptor));
        if (address && count < DESCRIPTORS_MAX && (count == 0 || found[count - 1] != address))
            found[count++] = address;
    }
    return count;
}

static void read_gdb_lists(struct generated *generated, const uint64_t *descriptors, size_t count,
                           int64_t now_ns)
{
    const int64_t read_ns = sample_time_ns();
    const int64_t began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    gdb_jit_follow(&generated->gdb, descriptors, count,
                   (struct time_span){generated->gdb_read_ns, read_ns + 1});
    const int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns;
    generated->gdb_read_ns = read_ns;
    generated->gdb_due_ns = now_ns + MAXIMUM(cost_ns - GDB_CHEAP_NS, 0) * GDB_TIME_DIVISOR;
}

/* New code cannot wait for the whole list to be read: it would get its address's last name. */
static void follow_gdb(struct runtime_view view, int64_t now_ns)
{
    struct generated *const generated = view.state;
    struct address_space *const space = view.process->space;
    uint64_t descriptors[DESCRIPTORS_MAX];
    const size_t count = find_descriptors(view, descriptors);
    struct gdb_jit *const jit = &generated->gdb;
    jit->names = &generated->names;
    jit->tables = &space->loose_tables;
    jit->read = read_memory;
    jit->context = space;
    if (now_ns >= generated->gdb_due_ns)
        read_gdb_lists(generated, descriptors, count, now_ns);
    else
        gdb_jit_take_new(jit, descriptors, count,
                         (struct time_span){generated->read_ns, sample_time_ns() + 1});
    address_space_set_generated_has_tables(space, jit->has_tables);
}

static bool tick(struct runtime_view view)
{
    const struct generated *const generated = view.state;
    if (!generated->met)
        address_space_set_generated_has_tables(view.process->space, true);
    take_notices(view);
    /* Code with no frame pointer must be read before it is freed. */
    const bool must_be_read = !address_space_trusts_frame_pointers(view.process->space);
    const int64_t since_ns = MAXIMUM(generated->churned_ns, must_be_read ? generated->met_ns : 0);
    return generated->met && since_ns != 0 && monotonic_ns() - since_ns < CHURN_MEMORY_NS;
}

static void refresh(struct runtime_view view)
{
    struct generated *const generated = view.state;
    if (!generated->met)
        return;
    const int64_t now_ns = monotonic_ns();
    const int64_t read_ns = sample_time_ns();
    follow_gdb(view, now_ns);
    follow_perf_map(view);
    take_notices(view);
    generated->read_ns = read_ns;
    generated->refreshed_ns = monotonic_ns();
    if (generated->replacements != generated->names.replacements)
        generated->churned_ns = now_ns;
    generated->replacements = generated->names.replacements;
}

static void meet_code(struct runtime_view view, int64_t time_ns)
{
    struct generated *const generated = view.state;
    const bool known =
        generated->met && (generated->read_ns > time_ns ||
                           (time_ns == generated->met_ns &&
                            monotonic_ns() - generated->refreshed_ns < SAME_SAMPLE_NS));
    generated->met = true;
    generated->met_ns = time_ns;
    if (!known)
        refresh(view);
}

static const char *name_code(struct runtime_view view, uint64_t address, int64_t time_ns)
{
    return code_map_find(&((const struct generated *)view.state)->names, address, time_ns);
}

static const char *name_code_late(struct runtime_view view, uint64_t address)
{
    return code_map_find_late(&((const struct generated *)view.state)->names, address);
}

static bool has_code_names(struct runtime_view view)
{
    return ((const struct generated *)view.state)->names.entries.size > 0;
}

static void explain_gaps(struct runtime_view view, void (*take)(void *context, const char *comment),
                         void *context)
{
    const struct generated *const generated = view.state;
    struct reason comment;
    if (generated->met && generated->perf_map.refused) {
        explain(&comment, 0,
                "/tmp/perf-%d.map is ignored: it must be a plain file that the process's user owns",
                view.process->inner_pid);
        take(context, comment.text);
    } else if (generated->met && monotonic_ns() - generated->met_ns < LATELY_NS &&
               !has_code_names(view)) {
        take(context, "generated code has no names: have its runtime write /tmp/perf-PID.map");
    }
    if (generated->names.overflowed) {
        explain(&comment, 0,
                "process %d has named too much generated code; the oldest names are lost",
                view.process->pid);
        take(context, comment.text);
    }
}

/* The runtime will not repeat the names that it gave before the fork. GDB's lists are read anew. */
static void inherit(struct runtime_view view, struct runtime_view parent)
{
    struct generated *const generated = view.state;
    take_notices(parent);
    code_map_copy_unowned(&generated->names, &((const struct generated *)parent.state)->names);
}

/* The objects' tables go with the address space, so they must be read again, and some may have gone
 * by then. Other names than GDB's are kept. */
static void pause_following(struct runtime_view view)
{
    struct generated *const generated = view.state;
    gdb_jit_end_all(&generated->gdb, sample_time_ns());
    gdb_jit_free(&generated->gdb);
    generated->gdb_due_ns = 0;
    generated->met = false;
}

static void free_state(struct runtime_view view)
{
    struct generated *const generated = view.state;
    gdb_jit_free(&generated->gdb);
    code_map_free(&generated->names);
}

const struct runtime generated_runtime = {
    .state_size = sizeof(struct generated),
    .tick = tick,
    .refresh = refresh,
    .meet_code = meet_code,
    .name_code = name_code,
    .name_code_late = name_code_late,
    .has_code_names = has_code_names,
    .explain = explain_gaps,
    .inherit = inherit,
    .pause = pause_following,
    .free = free_state,
};
