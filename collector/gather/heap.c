#include "collector/gather/heap.h"

#include "collector/gather/drain.h"
#include "collector/gather/heap_outside.h"

#include <errno.h>
#include <string.h>

enum {
    WRAPPER_DEPTH_MAX = 8,
    PEAK_STEP_DIVISOR = 50, /* a new peak is this part above the last */
    SITE_LOST = 0,
    /* Just under the interval of idle routines, but longer for a table that is costly to count. */
    REPORT_INTERVAL_NS = 650 * MILLISECOND_NS,
    REPORT_TIME_DIVISOR = 200,
};

/* Where the block in a slot came from. It holds only for that use of the slot. */
struct origin {
    uint32_t uses; /* 0 for no block */
    uint32_t site;
    uint32_t store; /* the last that heard of its allocation */
};

/* One site's blocks, as they are being counted. */
struct site_count {
    struct weight live;
    struct weight unheard; /* those whose allocation the store has yet to hear of */
};

struct reported_site {
    uint32_t site;
    struct weight live;
};

struct count {
    bool is_for_request; /* which tells the store of the allocations that it has not heard of */
    uint32_t changes;
    bool parent_lives;
    bool any_inherited;
    bool any_unsampled;
    bool out_of_memory;
    uint32_t unsampled_site;
    int64_t bytes;
    int64_t pending_bytes; /* of those, in blocks whose records are still on their way */
    struct buffer sites;   /* struct site_count, by site */
};

bool heap_is_on(const struct target *target)
{
    return target->channel && (target->channel->heap.wrappers || target->channel->heap.reported);
}

/* Null if there is no memory. */
static void *element(struct buffer *buffer, size_t index, size_t size)
{
    if ((index + 1) * size > buffer->size &&
        !buffer_extend(buffer, (index + 1) * size - buffer->size))
        return NULL;
    return (char *)buffer->data + index * size;
}

static struct origin *origin_of(struct heap *heap, uint32_t slot)
{
    return element(&heap->origins, slot, sizeof(struct origin));
}

/* One wrapper may lead to another, as operator new does to malloc. The stack begins above both. */
static void drop_wrapper_frames(const struct target *target, struct sample *sample)
{
    const struct address_space *const space = &target->unwinder.space;
    const struct placement *const wrappers =
        address_space_find(space, target->channel->heap.wrappers, space->generation);
    uint32_t dropped = 0;
    for (uint32_t i = 0; wrappers && i < WRAPPER_DEPTH_MAX && i + 1 < sample->frame_count; i++)
        if (frame_module(sample->frames[i]) == wrappers->module)
            dropped = i + 1;
    sample->frames += dropped;
    sample->frame_count -= dropped;
}

/* Sites pass from parent to child, so they have no pid. */
static uint32_t intern(const struct gatherer *gatherer, struct sample sample)
{
    sample.pid = 0;
    return gatherer->sites.intern(gatherer->sites.context, &sample);
}

static uint32_t intern_unsampled(const struct gatherer *gatherer)
{
    const frame_t frame = frame_marker(MARKER_UNSAMPLED);
    return intern(gatherer, (struct sample){.frames = &frame, .frame_count = 1});
}

static bool read_block(struct target *target, uint32_t slot, struct live_block *block)
{
    return target->operations->read_block(target, slot, block);
}

void heap_take(struct target *target, struct sample *sample, live_ticket ticket)
{
    const int64_t packed = sample->values[0];
    const uint32_t slot = live_ticket_slot(ticket);
    struct live_block block;
    target->channel->heap.queued--;
    target->heap.is_reported = false;
    target->gatherer->counters.values[COUNTER_HEAP_SAMPLES]++;
    sample->values[0] = heap_record_count(packed);
    sample->key = heap_record_size(packed);
    drop_wrapper_frames(target, sample);
    /* Most blocks have been freed by now, and need no site. */
    if (slot < target->operations->block_limit(target) && read_block(target, slot, &block) &&
        block.uses == live_ticket_uses(ticket)) {
        struct origin *const origin = origin_of(&target->heap, slot);
        if (origin)
            *origin =
                (struct origin){block.uses, intern(target->gatherer, *sample), target->heap.store};
    }
    sink_add(&target->gatherer->sink, sample);
}

/* Null for a block whose record is still on its way. One that will never have a record gets a
 * marker for a site; the store has its allocation from the channel's totals, unless those were
 * dropped when its epoch ended. */
static struct origin *find_origin(struct target *target, uint32_t slot,
                                  const struct live_block *block, uint32_t unsampled_site)
{
    struct heap *const heap = &target->heap;
    struct origin *const origin = origin_of(heap, slot);
    const bool current = block->epoch == target->channel->heap.epoch;
    if (!origin || origin->uses == block->uses)
        return origin;
    if (block->state == BLOCK_QUEUED && current)
        return NULL;
    *origin = (struct origin){block->uses, block->state == BLOCK_LOST ? SITE_LOST : unsampled_site,
                              current ? heap->store : heap->store - 1};
    return origin;
}

static void add_weight(struct weight *total, struct weight weight)
{
    total->count = MINIMUM(total->count + weight.count, VALUE_MAX - 1);
    total->amount = MINIMUM(total->amount + weight.amount, VALUE_MAX - 1);
}

static void count_block(struct target *target, struct count *count, uint32_t slot,
                        const struct live_block *block)
{
    const bool inherited = block->epoch < target->channel->heap.own_epoch;
    count->bytes = MINIMUM(count->bytes + block->weight.amount, VALUE_MAX);
    count->any_inherited |= inherited;
    if (inherited && count->parent_lives)
        return;
    struct origin *const origin = find_origin(target, slot, block, count->unsampled_site);
    if (!origin) {
        count->pending_bytes = MINIMUM(count->pending_bytes + block->weight.amount, VALUE_MAX);
        return;
    }
    struct site_count *const site = element(&count->sites, origin->site, sizeof *site);
    count->out_of_memory |= !site;
    if (!site)
        return;
    add_weight(&site->live, block->weight);
    if (count->is_for_request && origin->store != target->heap.store) {
        add_weight(&site->unheard, block->weight);
        origin->store = target->heap.store;
    }
    count->any_unsampled |= origin->site == count->unsampled_site;
}

static void count_free(struct count *count)
{
    buffer_free(&count->sites);
}

static struct count count_blocks(struct target *target, bool is_for_request, bool parent_lives)
{
    struct count count = {.is_for_request = is_for_request,
                          .changes = target->operations->block_changes(target),
                          .parent_lives = parent_lives,
                          .unsampled_site = intern_unsampled(target->gatherer)};
    struct live_block block;
    for (uint32_t slot = 0, limit = target->operations->block_limit(target); slot < limit; slot++)
        if (read_block(target, slot, &block))
            count_block(target, &count, slot, &block);
    return count;
}

static void send_site(const struct target *target, uint32_t site, struct sample sample)
{
    const struct gatherer *const gatherer = target->gatherer;
    sample.kind = PROFILE_HEAP;
    sample.pid = target->pid;
    gatherer->sites.describe(gatherer->sites.context, site, &sample);
    sink_add(&gatherer->sink, &sample);
}

static void send_live(const struct target *target, const struct count *count, uint32_t round)
{
    const struct site_count *const sites = count->sites.data;
    for (uint32_t site = 0; site < BUFFER_COUNT(&count->sites, struct site_count); site++)
        if (sites[site].live.amount != 0)
            send_site(
                target, site,
                (struct sample){.time_ns = target->gatherer->now_ns,
                                .round = round,
                                .values = {sites[site].unheard.count, sites[site].unheard.amount,
                                           sites[site].live.count, sites[site].live.amount}});
}

/* False if the sink had no room for it. */
static bool send_change(const struct target *target, uint32_t round, uint32_t site,
                        struct weight before, struct weight after)
{
    const uint32_t refusals = target->gatherer->sink_refusals;
    if (before.count != after.count || before.amount != after.amount)
        send_site(target, site,
                  (struct sample){
                      .time_ns = target->heap.reported_ns,
                      .round = round,
                      .values = {0, 0, after.count - before.count, after.amount - before.amount}});
    return target->gatherer->sink_refusals == refusals;
}

static int list_sites(const struct count *count, struct buffer *list)
{
    const struct site_count *const sites = count->sites.data;
    int error = count->out_of_memory ? -ENOMEM : 0;
    for (uint32_t site = 0; error == 0 && site < BUFFER_COUNT(&count->sites, struct site_count);
         site++)
        if (sites[site].live.amount != 0)
            error = buffer_append(list, &(struct reported_site){site, sites[site].live},
                                  sizeof(struct reported_site));
    return error;
}

static void report_changes(struct target *target, const struct count *count)
{
    struct heap *const heap = &target->heap;
    CLEANUP(buffer_free) struct buffer list = {0}, sent = {0};
    if (list_sites(count, &list) < 0)
        return;
    /* A flush may be dated earlier than the last report, but no block goes before it has come. */
    heap->reported_ns = MAXIMUM(heap->reported_ns, target->gatherer->now_ns);
    const struct reported_site *const old = heap->reported.data, *const new = list.data;
    const size_t old_count = BUFFER_COUNT(&heap->reported, struct reported_site);
    const size_t new_count = BUFFER_COUNT(&list, struct reported_site);
    struct reported_site *const kept = buffer_extend(&sent, heap->reported.size + list.size);
    if (!kept && old_count + new_count > 0)
        return;
    const bool is_orphan = count->any_inherited && !count->parent_lives;
    const uint32_t round = is_orphan && !heap->is_orphan ? ADOPTION_ROUND : LIVE_CHANGE_ROUND;
    size_t kept_count = 0;
    heap->is_reported = true;
    for (size_t i = 0, j = 0; i < old_count || j < new_count;) {
        const bool was = i < old_count && (j == new_count || old[i].site <= new[j].site);
        const bool is = j < new_count && (i == old_count || new[j].site <= old[i].site);
        const struct reported_site before = was ? old[i++] : (struct reported_site){0};
        const struct reported_site after = is ? new[j++] : (struct reported_site){0};
        const bool is_sent =
            send_change(target, round, was ? before.site : after.site, before.live, after.live);
        heap->is_reported &= is_sent;
        if (is_sent ? is : was)
            kept[kept_count++] = is_sent ? after : before;
    }
    sent.size = kept_count * sizeof *kept;
    const struct buffer replaced = heap->reported;
    heap->reported = sent;
    sent = replaced;
    heap->changes = count->changes;
    heap->has_inherited = count->any_inherited;
    heap->is_orphan = is_orphan;
}

/* What is not reported now is in the next report. */
static bool may_report(const struct gatherer *gatherer)
{
    return gatherer->demand.history != HISTORY_OFF && !gatherer->sink_is_behind;
}

static void explain_unwrapped(struct target *target)
{
    const char *const line =
        target->unwinder.space.is_own ? NULL : target_read_file(target, "cmdline");
    target_note(target, PROFILE_HEAP,
                "%s has its own malloc, linked in or preloaded ahead of libpprofd-heap.so, which "
                "cannot be wrapped; it can report its blocks with pprofd_heap_allocated(3)",
                line ? basename(line) : program_invocation_short_name);
}

static void add_comments(struct target *target, const struct count *count, bool is_awaited)
{
    const struct channel_heap *const heap = &target->channel->heap;
    if (!heap->malloc_wrapped && !heap->reported)
        explain_unwrapped(target);
    if (count->any_unsampled)
        target_note(target, PROFILE_HEAP, "[unsampled] was allocated before the profiler started");
    if (count->any_inherited && count->parent_lives)
        target_note(target, PROFILE_HEAP,
                    "blocks inherited through fork count under the parent, while it lives");
    if (count->out_of_memory)
        target_note(target, PROFILE_HEAP, "there was no memory to count all of process %d's blocks",
                    target->pid);
    if (heap->untracked_bytes > 0)
        target_note(
            target, PROFILE_HEAP,
            "process %d had too many sampled blocks to follow, so %lld bytes count as allocated "
            "but never as live: raise --heap-rate, or start the profiler sooner",
            target->pid, (long long)heap->untracked_bytes);
    heap_outside_explain(target, count->bytes, is_awaited);
}

static void explain_slow_counts(struct target *target)
{
    if (target->heap.report_due_ns > monotonic_ns() + 2 * SECOND_NS)
        target_note(target, PROFILE_HEAP,
                    "process %d has so many live blocks that the history counts them only every "
                    "few seconds, to bound the cost",
                    target->pid);
}

void heap_tick(struct target *target)
{
    struct heap *const heap = &target->heap;
    const int64_t now_ns = target->gatherer->now_ns;
    if (!heap_is_on(target) || !may_report(target->gatherer) || now_ns < heap->report_due_ns)
        return;
    if (heap->is_reported && !heap->owes_comments &&
        heap->changes == target->operations->block_changes(target) &&
        (!heap->has_inherited || heap->is_orphan || target->operations->parent_lives(target)))
        return;
    const int64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    CLEANUP(count_free)
    struct count count = count_blocks(target, false, target->operations->parent_lives(target));
    report_changes(target, &count);
    const int64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    heap->report_due_ns = now_ns + MAXIMUM(cost_ns * REPORT_TIME_DIVISOR, REPORT_INTERVAL_NS);
    heap->is_costly = cost_ns * REPORT_TIME_DIVISOR > REPORT_INTERVAL_NS;
    if (heap->owes_comments) {
        add_comments(target, &count, false);
        explain_slow_counts(target);
    }
    heap->owes_comments = false;
}

void heap_flush(struct target *target, const struct flush *flush)
{
    /* Round 0 is a goodbye, whose count is for the history alone. It may come after the process
     * was reaped, when /proc no longer tells its parent. */
    const bool is_goodbye = flush->round == 0, reports = may_report(target->gatherer);
    if (!heap_is_on(target) || !flush_wants(flush, PROFILE_HEAP))
        return;
    if (is_goodbye && !target->unwinder.space.is_own)
        heap_outside_explain_briefly(target);
    if (is_goodbye && !reports)
        return;
    if (flush_is_unhurried(flush, PROFILE_HEAP) && target->heap.is_costly) {
        target->heap.owes_comments = true;
        return;
    }
    CLEANUP(count_free)
    struct count count = count_blocks(target, !is_goodbye,
                                      is_goodbye ? !target->heap.is_orphan
                                                 : target->operations->parent_lives(target));
    if (reports)
        report_changes(target, &count);
    if (!is_goodbye)
        send_live(target, &count, flush->round);
    if (!is_goodbye || target->gatherer->demand.history == HISTORY_FOLLOWED)
        add_comments(target, &count, !is_goodbye && !flush_is_unhurried(flush, PROFILE_HEAP));
    explain_slow_counts(target);
}

void heap_change_store(struct target *target)
{
    target->heap.store++;
}

void heap_inherit(struct target *target, const struct target *parent)
{
    /* The store has heard of their allocation, from the parent. */
    target->heap.store = parent->heap.store;
    if (parent->heap.origins.size > 0)
        buffer_append(&target->heap.origins, parent->heap.origins.data, parent->heap.origins.size);
}

void heap_report_afresh(struct heap *heap)
{
    buffer_free(&heap->reported);
    heap->is_reported = heap->is_orphan = false;
}

void heap_free(struct heap *heap)
{
    heap_report_afresh(heap);
    buffer_free(&heap->origins);
}

static int64_t live_bytes(const struct target *target)
{
    const int64_t bytes = heap_is_on(target) ? target->channel->heap.live_bytes : 0;
    return MINIMUM(MAXIMUM(bytes, 0), VALUE_MAX >> 12);
}

void heap_watch_peak(struct gatherer *gatherer)
{
    if (!gatherer->sink.begin_peak)
        return;
    int64_t total = 0;
    FOR_EACH_TARGET (target, &gatherer->targets) {
        target->heap.watched_bytes = live_bytes(target);
        total += target->heap.watched_bytes;
    }
    if (total > gatherer->peak_bytes + gatherer->peak_bytes / PEAK_STEP_DIVISOR) {
        gatherer->peak_bytes = total;
        gatherer->sink.begin_peak(gatherer->sink.context);
        FOR_EACH_TARGET (target, &gatherer->targets) {
            if (!heap_is_on(target))
                continue;
            drain_thoroughly(target);
            CLEANUP(count_free)
            struct count count =
                count_blocks(target, true, target->operations->parent_lives(target));
            send_live(target, &count, PEAK_ROUND);
            /* What this count had to leave out may yet make a new peak. */
            gatherer->peak_bytes -= MINIMUM(count.pending_bytes, target->heap.watched_bytes);
        }
    }
    /* Each process is to call before it frees a block, once it alone has made up the difference. */
    const int64_t room = gatherer->peak_bytes + gatherer->peak_bytes / PEAK_STEP_DIVISOR - total;
    FOR_EACH_TARGET (target, &gatherer->targets)
        if (target->channel)
            target->channel->heap.peak_bytes = MAXIMUM(target->heap.watched_bytes + room, 1);
}

static void mark_sites(struct target *target)
{
    const struct site_store *const sites = &target->gatherer->sites;
    struct origin *const origins = target->heap.origins.data;
    const uint32_t limit = target->heap.origins.size ? target->operations->block_limit(target) : 0;
    for (uint32_t slot = 0; slot < BUFFER_COUNT(&target->heap.origins, struct origin); slot++) {
        struct live_block block;
        if (origins[slot].uses == 0)
            continue;
        if (slot < limit && read_block(target, slot, &block) && block.uses == origins[slot].uses)
            sites->mark(sites->context, origins[slot].site);
        else
            origins[slot] = (struct origin){0};
    }
    const struct reported_site *const reported = target->heap.reported.data;
    for (size_t i = 0; i < BUFFER_COUNT(&target->heap.reported, struct reported_site); i++)
        sites->mark(sites->context, reported[i].site);
}

void heap_sweep_sites(struct gatherer *gatherer)
{
    const struct site_store *const sites = &gatherer->sites;
    if (!sites->needs_sweep(sites->context))
        return;
    FOR_EACH_TARGET (target, &gatherer->targets)
        mark_sites(target);
    FOR_EACH_TARGET (target, &gatherer->ended)
        mark_sites(target);
    sites->sweep(sites->context);
}
