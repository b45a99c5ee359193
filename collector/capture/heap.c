#include "collector/capture/heap.h"

#include "collector/capture/agent_module.h"

enum { FORK_WAIT_NS = 100 * MILLISECOND_NS, PEAK_WAIT_NS = 250 * MILLISECOND_NS };

struct host_heap pprofd_private_heap LARGE_VARIABLE;

/* The slot's owner calls this, and so does whoever mirrors the whole table. If the two race, the
 * slower sees that the slot has changed, and writes it again. */
static void mirror(struct channel *channel, uint32_t slot)
{
    struct mirrored_block *const to = &((struct shared_channel *)channel)->blocks[slot];
    struct live_block block, again;
    bool live = live_table_read(&pprofd_private_heap.blocks, slot, &block);
    for (uint32_t limit = channel->heap.mirrored; limit <= slot;)
        if (atomic_compare_exchange_weak(&channel->heap.mirrored, &limit, slot + 1))
            break;
    for (;; block = again) {
        to->state = BLOCK_NONE;
        if (live) {
            atomic_store_explicit(&to->bytes, block.weight.amount, memory_order_release);
            atomic_store_explicit(&to->count, (uint32_t)block.weight.count, memory_order_release);
            atomic_store_explicit(&to->epoch, block.epoch, memory_order_release);
            to->state = (uint64_t)block.uses << 32 | block.state;
        }
        const bool was_live = live;
        live = live_table_read(&pprofd_private_heap.blocks, slot, &again);
        if (live == was_live && (!live || again.uses == block.uses))
            break;
    }
    channel->heap.changes++;
}

/* The heap is about to shrink, so this is the last moment at which its peak can be seen. */
static void show_peak(const struct registry *registry)
{
    const struct channel_heap *const heap = &registry->channel->heap;
    const int64_t peak_bytes = heap->peak_bytes;
    if (peak_bytes > 0 && heap->live_bytes > peak_bytes && registry->any_confined == 0)
        registry->agent->call(CALL_DRAIN, PEAK_WAIT_NS);
}

static void observe(uint32_t slot, uint32_t epoch, int64_t change_bytes)
{
    const struct registry *const registry = pprofd_private_heap.registry;
    struct channel *const channel = registry_channel(registry);
    if (!channel)
        return;
    if (change_bytes == 0) {
        show_peak(registry);
        return;
    }
    mirror(channel, slot);
    if (epoch >= pprofd_private_heap.own_epoch)
        channel->heap.live_bytes += change_bytes;
}

static void mirror_all(const struct registry *registry)
{
    struct channel *const channel = registry->channel;
    struct host_heap *const heap = &pprofd_private_heap;
    struct live_block block;
    int64_t own_bytes = 0;
    heap->registry = registry;
    heap->blocks.observer = observe;
    /* Most processes have never sampled a block, and need not touch the table. */
    if (!channel->heap.wrappers && !heap->reported)
        return;
    for (uint32_t slot = 0, limit = live_table_limit(&heap->blocks); slot < limit; slot++) {
        if (!live_table_read(&heap->blocks, slot, &block))
            continue;
        mirror(channel, slot);
        own_bytes += block.epoch >= heap->own_epoch ? block.weight.amount : 0;
    }
    channel->heap.live_bytes = own_bytes;
}

static live_ticket track(struct channel *channel, const struct reporter *reporter,
                         uintptr_t address, size_t size, struct weight weight)
{
    struct host_heap *const heap = &pprofd_private_heap;
    const enum block_state state = channel ? BLOCK_QUEUED : BLOCK_UNSAMPLED;
    live_ticket ticket = live_table_add(&heap->blocks, address, size, weight, state);
    if (ticket)
        return ticket;
    if (!channel)
        heap->wants_room = true;
    else if (!reporter_may_call_kernel(reporter))
        channel->heap.wants_room = true;
    else if (live_table_grow(&heap->blocks))
        ticket = live_table_add(&heap->blocks, address, size, weight, state);
    if (!ticket)
        *(channel ? &channel->heap.untracked_bytes : &heap->untracked_bytes) += weight.amount;
    return ticket;
}

void heap_add(const struct reporter *reporter, uintptr_t address, size_t size, struct weight weight)
{
    struct channel *const channel = reporter ? registry_channel(reporter->registry) : NULL;
    const live_ticket ticket = track(channel, reporter, address, size, weight);
    if (!channel) {
        shared_weight_add(&pprofd_private_heap.unsampled, weight);
        return;
    }
    const struct report report = {
        PROFILE_HEAP, {heap_record_pack(weight.count, size), weight.amount}, ticket};
    channel->heap.queued++;
    if (reports_capture(reporter, &report))
        return;
    channel->heap.queued--;
    shared_weight_add(&channel->lost[PROFILE_HEAP], weight);
    if (!ticket)
        return;
    live_table_lose(&pprofd_private_heap.blocks, ticket);
    if (reporter->registry->supervised)
        mirror(channel, live_ticket_slot(ticket));
}

void heap_note_reported(const struct registry *registry)
{
    pprofd_private_heap.reported = true;
    struct channel *const channel = registry_channel(registry);
    if (channel && !channel->heap.reported)
        channel->heap.reported = true;
}

void heap_note_unfollowed(const struct registry *registry, enum unfollowed what)
{
    pprofd_private_heap.unfollowed |= what;
    struct channel *const channel = registry_channel(registry);
    if (channel)
        channel->heap.unfollowed |= what;
}

void heap_note_malloc_wrapped(const struct registry *registry, bool wrapped)
{
    pprofd_private_heap.malloc_wrapped = wrapped;
    registry->channel->heap.malloc_wrapped = wrapped;
}

void heap_begin(const struct registry *registry)
{
    struct channel *const channel = registry->channel;
    struct host_heap *const heap = &pprofd_private_heap;
    channel->heap.epoch = heap->blocks.epoch;
    channel->heap.own_epoch = heap->own_epoch;
    channel->heap.reported = heap->reported;
    channel->heap.malloc_wrapped = heap->malloc_wrapped;
    channel->heap.unfollowed |= heap->unfollowed;
    channel->heap.wants_room |= atomic_exchange(&heap->wants_room, false);
    channel->heap.untracked_bytes += atomic_exchange(&heap->untracked_bytes, 0);
    channel->unsampled[PROFILE_HEAP].count += atomic_exchange(&heap->unsampled.count, 0);
    channel->unsampled[PROFILE_HEAP].amount += atomic_exchange(&heap->unsampled.amount, 0);
    if (registry->supervised)
        mirror_all(registry);
}

/* The blocks stay, and the next store hears of their allocation when they are counted. */
static void begin_epoch(struct channel *channel)
{
    channel->heap.epoch = ++pprofd_private_heap.blocks.epoch;
    channel->lost[PROFILE_HEAP].count = channel->lost[PROFILE_HEAP].amount = 0;
    channel->unsampled[PROFILE_HEAP].count = channel->unsampled[PROFILE_HEAP].amount = 0;
    pprofd_private_heap.unsampled.count = pprofd_private_heap.unsampled.amount = 0;
}

void heap_end(const struct registry *registry)
{
    /* A supervisor's store outlives the stop. */
    if (!registry->supervised)
        begin_epoch(registry->channel);
}

void heap_before_fork(const struct registry *registry)
{
    if (registry->channel->heap.queued > 0)
        registry->agent->call(CALL_DRAIN, FORK_WAIT_NS);
}

void heap_after_fork(const struct registry *registry)
{
    begin_epoch(registry->channel);
    pprofd_private_heap.own_epoch = pprofd_private_heap.blocks.epoch;
    registry->channel->heap.queued = 0;
    heap_begin(registry);
}
