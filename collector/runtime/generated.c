#include "collector/runtime/generated.h"

#include "collector/runtime/gdb_jit.h"
#include "collector/runtime/perf_map.h"
#include "collector/runtime/sample_time.h"
#include "collector/runtime/symbol_search.h"

#include <stdio.h>
#include <string.h>

enum {
    DESCRIPTORS_MAX = 8,
    /* Reading the whole of a long GDB list takes at most this part of the time. */
    GDB_TIME_DIVISOR = 100,
    GDB_CHEAP_NS = 500 * MICROSECOND_NS,
    SAME_SAMPLE_NS = MILLISECOND_NS, /* one look serves all the frames of a sample */
    CHURN_MEMORY_NS = 2 * SECOND_NS,
    START_TIME_FIELD = 22, /* in /proc/PID/stat */
    START_TIME_SLACK_NS = 20 * MILLISECOND_NS,
};

#define LATELY_NS (60 * SECOND_NS)

static struct {
    struct code_map names;
    struct ring *_Atomic notices; /* stored with release once the ring is set up */
    struct perf_map perf_map;
    pid_t perf_map_pid;
    struct gdb_jit gdb;
    struct symbol_search descriptors;
    int64_t looked_ns; /* this and the next are times as samples have them */
    int64_t gdb_looked_ns;
    int64_t gdb_due_ns;
    int64_t churned_ns;
    int64_t refreshed_ns;
    uint64_t replacements;
    int64_t met_ns; /* the time of the last such sample */
    bool met;
} generated;

void generated_follow(struct ring *notices)
{
    atomic_store_explicit(&generated.notices, notices, memory_order_release);
}

/* Takes no more than the ring holds, so that a producer cannot keep the collector here. */
static void take_notices(void)
{
    struct ring *const ring = atomic_load_explicit(&generated.notices, memory_order_acquire);
    const uint64_t *next;
    for (size_t words = 0; ring && words < ring->capacity && (next = ring_peek(ring));) {
        const struct code_notice *const notice = (const struct code_notice *)next;
        const struct code_range range = {
            notice->start, notice->size, {notice->time_ns, notice->time_ns + 1}, .prompt = true};
        code_map_add(&generated.names, &range, notice->name, CODE_NAME_MAX);
        words += ring_record_words(next);
        ring_consume(ring, next);
    }
}

static int64_t process_start_unix_ns(const struct address_space *space)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *field =
        proc_read(space->proc, &text, "self/stat") == 0 ? strrchr(text.data, ')') : NULL;
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return 0;
    return strtoll(field, NULL, 10) * (SECOND_NS / sysconf(_SC_CLK_TCK)) +
           clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME) - START_TIME_SLACK_NS;
}

static void follow_perf_map(const struct address_space *space)
{
    struct perf_map *const file = &generated.perf_map;
    if (generated.perf_map_pid != getpid()) {
        generated.perf_map_pid = getpid();
        *file = (struct perf_map){0};
        (void)snprintf(file->path, sizeof file->path, "/tmp/perf-%d.map", getpid());
        file->born_unix_ns = process_start_unix_ns(space);
    }
    perf_map_follow(file, &generated.names, generated.looked_ns);
}

static bool read_own_memory(void *context, uint64_t address, void *bytes, size_t size)
{
    return process_read(((const struct address_space *)context)->pid, address, bytes, size) == size;
}

static size_t find_descriptors(const struct address_space *space, uint64_t found[DESCRIPTORS_MAX])
{
    const struct placement *const placements = space->placements.data;
    size_t count = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&space->placements, struct placement); i++) {
        const uint64_t address = symbol_search_in(&generated.descriptors, space, &placements[i],
                                                  GDB_JIT_SYMBOL, sizeof(struct gdb_descriptor));
        if (address && count < DESCRIPTORS_MAX && (count == 0 || found[count - 1] != address))
            found[count++] = address;
    }
    return count;
}

static void read_gdb_lists(const uint64_t *descriptors, size_t count, int64_t now_ns)
{
    const int64_t looked_ns = sample_time_ns();
    const int64_t began_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    gdb_jit_follow(&generated.gdb, descriptors, count,
                   (struct time_span){generated.gdb_looked_ns, looked_ns + 1});
    const int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_cpu_ns;
    generated.gdb_looked_ns = looked_ns;
    generated.gdb_due_ns = now_ns + MAXIMUM(cost_ns - GDB_CHEAP_NS, 0) * GDB_TIME_DIVISOR;
}

/* New code cannot wait for the whole list to be read: it would get its address's last name. */
static void follow_gdb(struct address_space *space, int64_t now_ns)
{
    uint64_t descriptors[DESCRIPTORS_MAX];
    const size_t count = find_descriptors(space, descriptors);
    struct gdb_jit *const jit = &generated.gdb;
    jit->names = &generated.names;
    jit->tables = &space->loose_tables;
    jit->read = read_own_memory;
    jit->context = space;
    if (now_ns >= generated.gdb_due_ns)
        read_gdb_lists(descriptors, count, now_ns);
    else
        gdb_jit_take_new(jit, descriptors, count,
                         (struct time_span){generated.looked_ns, sample_time_ns() + 1});
    address_space_set_generated_has_tables(space, jit->has_tables);
}

void generated_tick(struct address_space *space)
{
    if (!generated.met)
        address_space_set_generated_has_tables(space, true);
    take_notices();
}

void generated_refresh(struct address_space *space)
{
    if (!generated.met)
        return;
    const int64_t now_ns = monotonic_ns();
    const int64_t looked_ns = sample_time_ns();
    follow_gdb(space, now_ns);
    follow_perf_map(space);
    take_notices();
    generated.looked_ns = looked_ns;
    generated.refreshed_ns = now_ns;
    if (generated.replacements != generated.names.replacements)
        generated.churned_ns = now_ns;
    generated.replacements = generated.names.replacements;
}

void generated_meet(struct address_space *space, int64_t time_ns)
{
    const bool known =
        generated.met &&
        (generated.looked_ns > time_ns ||
         (time_ns == generated.met_ns && monotonic_ns() - generated.refreshed_ns < SAME_SAMPLE_NS));
    generated.met = true;
    generated.met_ns = time_ns;
    if (!known)
        generated_refresh(space);
}

const struct code_map *generated_names(void)
{
    return &generated.names;
}

struct generated_status generated_status(void)
{
    if (!generated.met)
        return (struct generated_status){0};
    const int64_t now_ns = monotonic_ns();
    return (struct generated_status){
        .met_lately = now_ns - generated.met_ns < LATELY_NS,
        .churning = generated.churned_ns != 0 && now_ns - generated.churned_ns < CHURN_MEMORY_NS,
        .refused_path = generated.perf_map.refused ? generated.perf_map.path : NULL};
}

/* The objects' tables go with the address space, so they must be read again, and some
 * may have gone by then. */
void generated_stopped(void)
{
    gdb_jit_end_all(&generated.gdb, sample_time_ns());
    gdb_jit_free(&generated.gdb);
    generated.gdb_due_ns = 0;
    generated.met = false;
}
