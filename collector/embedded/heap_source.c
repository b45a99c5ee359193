/* The collector's side of the heap profile. Allocations go to the leader as they come, and add up
 * there. What is live is counted afresh from the library's table for each request. */
#include "collector/embedded/agent.h"
#include "collector/embedded/collector.h"
#include "collector/embedded/member.h"
#include "collector/embedded/reports.h"
#include "collector/sample/capture.h"
#include "collector/store/sites.h"

#include <errno.h>

enum {
    FORK_WAIT_NS = 100 * MILLISECOND_NS,
    SIZE_CLASS_BITS = 4,
    WRAPPER_DEPTH_MAX = 8,
    /* Memory outside the profile earns a comment past this, if it is also most of the whole. */
    UNSEEN_MIB_MIN = 128,
    SITE_LOST = SITE_FIRST + CALL_TREE_ROOT,
};

static struct {
    struct host_heap *_Atomic host;
    struct shared_weight lost;
    _Atomic int32_t queued; /* records in the rings */
    struct sites sites;
    uint32_t first_epoch; /* older blocks have sites from before the profiler last stopped */
    uint32_t own_epoch;   /* older blocks were inherited from `parent` */
    pid_t parent;
} heap;

/* A process's live blocks, as they are being counted. */
struct census {
    bool parent_lives;
    bool any_inherited;
    uint32_t unsampled_node;
    int64_t bytes;
    int64_t unsampled_bytes;
};

int64_t heap_connect(struct host_heap *host)
{
    heap.host = host;
    return agent.settings.heap_rate_bytes;
}

/* A record has three words for four things, so the count, which is below 2^31, goes with the size
 * class's code. */
static int64_t pack(int64_t count, uint64_t size)
{
    const int shift = MAXIMUM(64 - SIZE_CLASS_BITS - __builtin_clzll(size), 0);
    const uint64_t leading = ((size - 1) >> shift) + 1;
    return count << 16 | (int64_t)(leading << 8) | shift;
}

static uint64_t packed_size(int64_t packed)
{
    const uint64_t size = (uint64_t)(uint8_t)(packed >> 8) << (uint8_t)packed;
    return MINIMUM(size, (UINT64_C(1) << FRAME_OFFSET_BITS) - 1);
}

void heap_report(const struct reporter *reporter, size_t size, struct weight weight,
                 live_ticket ticket)
{
    const struct report report = {PROFILE_HEAP, {pack(weight.count, size), weight.amount}, ticket};
    heap.queued++;
    if (reports_capture(reporter, &report))
        return;
    heap.queued--;
    shared_weight_add(&heap.lost, weight);
    if (ticket)
        live_table_place(&heap.host->blocks, ticket, SITE_LOST);
}

void heap_before_fork(void)
{
    if (heap.queued > 0)
        collector_call(CALL_DRAIN, FORK_WAIT_NS);
}

static bool is_off(void)
{
    return !heap_wrappers && !(heap.host && heap.host->reported);
}

/* One wrapper may lead to another, as operator new does to malloc. The stack begins above both. */
static void drop_wrapper_frames(const struct collection *collection, struct sample *sample)
{
    const struct address_space *const space = &collection->unwinder.space;
    const struct placement *const wrappers =
        address_space_find(space, (uintptr_t)heap_wrappers, space->generation);
    uint32_t dropped = 0;
    for (uint32_t i = 0; wrappers && i < WRAPPER_DEPTH_MAX && i + 1 < sample->frame_count; i++)
        if (frame_module(sample->frames[i]) == wrappers->module)
            dropped = i + 1;
    sample->frames += dropped;
    sample->frame_count -= dropped;
}

static void add_weight(struct weight *total, struct weight weight)
{
    total->count += weight.count;
    total->amount += weight.amount;
}

/* Sites pass from parent to child, so they have no pid. */
static uint32_t intern(struct sample sample)
{
    sample.pid = 0;
    heap.sites.store.modules = &agent.modules;
    return sites_intern(&heap.sites, &sample);
}

static uint32_t intern_unsampled(void)
{
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    return intern((struct sample){.frames = &frame, .frame_count = 1});
}

static void note_allocated(uint32_t node, struct weight weight)
{
    struct site *const site = sites_get(&heap.sites, node);
    if (site)
        add_weight(&site->allocated, weight);
}

static void take(struct collection *collection, const struct sample *taken,
                 const struct record *record)
{
    heap.queued--;
    collection->counters.values[COUNTER_HEAP_SAMPLES]++;
    struct sample sample = *taken;
    sample.values[0] = record->values[0] >> 16;
    sample.key = packed_size(record->values[0]);
    drop_wrapper_frames(collection, &sample);
    if (record->key && live_table_is_pending(&heap.host->blocks, record->key)) {
        const uint32_t node = intern(sample);
        live_table_place(&heap.host->blocks, record->key, SITE_FIRST + node);
        note_allocated(node, (struct weight){sample.values[0], sample.values[1]});
    }
    collection->sink.add(&sample);
}

static void add_stackless(struct collection *collection)
{
    const struct weight lost = shared_weight_take(&heap.lost);
    const struct weight unsampled = shared_weight_take(&heap.host->unsampled);
    if (lost.amount > 0)
        note_allocated(CALL_TREE_ROOT, lost);
    if (unsampled.amount > 0)
        note_allocated(intern_unsampled(), unsampled);
    reports_add_marker(collection, PROFILE_HEAP, MARKER_LOST, lost);
    reports_add_marker(collection, PROFILE_HEAP, MARKER_UNSAMPLED, unsampled);
}

static void count_block(void *context, const struct live_block *block)
{
    struct census *const census = context;
    const bool inherited = block->epoch < heap.own_epoch;
    census->bytes += block->weight.amount;
    census->any_inherited |= inherited;
    uint32_t node = block->site == SITE_PENDING ? CALL_TREE_ROOT : block->site - SITE_FIRST;
    if (inherited && census->parent_lives)
        return;
    if (block->site == SITE_UNSAMPLED || block->epoch < heap.first_epoch) {
        node = census->unsampled_node;
        census->unsampled_bytes += block->weight.amount;
    } else if (block->site == SITE_PENDING && !inherited) {
        return; /* it is newer than the request */
    }
    struct site *const site = sites_get(&heap.sites, node);
    if (site)
        add_weight(&site->live, block->weight);
}

/* Where the leader did not see the blocks being allocated, it is told that too. False if there was
 * no room to queue it. */
static bool send_site(struct collection *collection, uint32_t round, uint32_t node,
                      struct site *site)
{
    static struct site_text room;
    const struct weight unknown = {MAXIMUM(site->live.count - site->allocated.count, 0),
                                   MAXIMUM(site->live.amount - site->allocated.amount, 0)};
    struct sample sample = {
        .kind = PROFILE_HEAP,
        .pid = collection->pid,
        .time_ns = collection->now_ns,
        .round = round,
        .values = {unknown.count, unknown.amount, site->live.count, site->live.amount}};
    sites_describe(&heap.sites, node, &room, &sample);
    if (agent.role == ROLE_LEADER)
        collection->sink.add(&sample);
    else if (!member_queue_live(&sample))
        return false;
    add_weight(&site->allocated, unknown);
    return true;
}

static struct census send_live(struct collection *collection, uint32_t round)
{
    struct census census = {.parent_lives = heap.parent != 0 && getppid() == heap.parent,
                            .unsampled_node = intern_unsampled()};
    live_table_visit(&heap.host->blocks, count_block, &census);
    /* Only now, or a block that was lost meanwhile would be allocated twice over. */
    add_stackless(collection);
    struct site *const table = heap.sites.table.data;
    bool whole = true;
    for (uint32_t node = 0; node < BUFFER_COUNT(&heap.sites.table, struct site); node++) {
        if (table[node].live.amount > 0)
            whole &= send_site(collection, round, node, &table[node]);
        table[node].live = (struct weight){0, 0};
    }
    if (!whole)
        sink_note(&collection->sink, PROFILE_HEAP,
                  "process %d had no room to send all its live blocks", collection->pid);
    return census;
}

static int64_t anonymous_mib(struct collection *collection)
{
    if (proc_read(collection->unwinder.space.proc, &collection->text, "thread-self/status") < 0)
        return 0;
    const char *const kib = proc_field(collection->text.data, "RssAnon");
    return kib ? strtoll(kib, NULL, 10) >> 10 : 0;
}

static void add_comments(struct collection *collection, const struct census *census)
{
    const struct sink *const sink = &collection->sink;
    const long long seen_mib = census->bytes >> 20, whole_mib = anonymous_mib(collection);
    if (!heap.host->malloc_wrapped && !heap.host->reported)
        sink_note(sink, PROFILE_HEAP,
                  "%s has its own malloc, linked in or preloaded ahead of libpprofd-heap.so, which "
                  "cannot be wrapped; it can report its blocks with pprofd_heap_allocated(3)",
                  program_invocation_short_name);
    else if (whole_mib - seen_mib > MAXIMUM(seen_mib, UNSEEN_MIB_MIN))
        sink_note(
            sink, PROFILE_HEAP,
            "process %d has %lld MiB of anonymous memory, of which %lld MiB is live blocks; the "
            "rest may be free in its allocator, or come from mmap or an allocator of its own",
            collection->pid, whole_mib, seen_mib);
    if (census->unsampled_bytes > 0)
        sink_note(sink, PROFILE_HEAP, "[unsampled] was allocated before the profiler started");
    if (census->any_inherited && census->parent_lives)
        sink_note(sink, PROFILE_HEAP,
                  "blocks inherited through fork count under the parent, while it lives");
    if (heap.host->untracked_bytes > 0)
        sink_note(
            sink, PROFILE_HEAP,
            "process %d had too many sampled blocks to follow, so %lld bytes count as allocated "
            "but never as live: raise --heap-rate, or start the profiler sooner",
            collection->pid, (long long)heap.host->untracked_bytes);
}

static bool is_in_use(void)
{
    return heap.host && !is_off();
}

static void flush(struct collection *collection, const struct flush *request)
{
    if (!is_in_use() || !(request->kinds & 1U << PROFILE_HEAP))
        return;
    /* Round 0 is a goodbye, after which nothing is live. */
    if (request->round == 0) {
        add_stackless(collection);
        return;
    }
    const struct census census = send_live(collection, request->round);
    add_comments(collection, &census);
}

static void mark_site(void *tree, const struct live_block *block)
{
    if (block->site >= SITE_FIRST && block->epoch >= heap.first_epoch)
        call_tree_mark(tree, block->site - SITE_FIRST);
}

static int64_t tick(struct collection *collection, const struct demand *demand, bool routine)
{
    (void)demand;
    struct requests *const requests = &agent.requests;
    if (agent.role == ROLE_LEADER && (is_in_use() || requests->totals[PROFILE_HEAP].count > 0))
        requests->service.kinds_off &= ~(1U << PROFILE_HEAP);
    if (!is_in_use())
        return NO_DEADLINE;
    if (atomic_exchange(&heap.host->wants_room, false))
        live_table_grow(&heap.host->blocks);
    if (routine)
        add_stackless(collection);
    if (sites_need_sweep(&heap.sites) && routine) {
        live_table_visit(&heap.host->blocks, mark_site, &heap.sites.store.tree);
        call_tree_mark(&heap.sites.store.tree, intern_unsampled());
        sites_sweep(&heap.sites);
    }
    return NO_DEADLINE;
}

static void leader_changed(struct collection *collection)
{
    (void)collection;
    buffer_free(&heap.sites.table);
}

/* The blocks stay. A child keeps their sites too. */
static void reset(bool forked)
{
    if (!heap.host)
        return;
    const uint32_t epoch = ++heap.host->blocks.epoch;
    shared_weight_take(&heap.lost);
    shared_weight_take(&heap.host->unsampled);
    if (forked) {
        heap.own_epoch = epoch;
        heap.parent = agent.collection.pid;
        heap.queued = 0;
        buffer_free(&heap.sites.table);
        reports_after_fork();
    } else {
        heap.first_epoch = epoch;
        sites_free(&heap.sites);
    }
}

const struct source heap_source = {.kinds = 1U << PROFILE_HEAP,
                                   .is_off = is_off,
                                   .take = take,
                                   .tick = tick,
                                   .flush = flush,
                                   .leader_changed = leader_changed,
                                   .reset = reset};
