/* The copy is made a little at each fork, while the gatherer goes on writing. Within one version of
 * the cache any mixture of old and new parts is right, since what is missing reads as unknown. */
#include "collector/capture/supervised/inherited_rules.h"

#include "collector/base/buffer.h"

#include <sys/mman.h>

/* A part is a piece, or as many bytes of the table that finds the pieces. */
enum {
    SLOTS_PER_PART = PIECE_BYTES * sizeof(uint16_t) / sizeof(uint64_t),
    SLOT_PARTS = (1 << PIECE_SLOT_BITS) / SLOTS_PER_PART,
    PARTS_PER_FORK = 128,
};

struct progress {
    uint32_t version; /* of the cache that is being copied */
    uint32_t rule_count;
    uint32_t next_part;
    uint32_t offer; /* the last one for which a pass has begun */
};

static struct {
    struct rule_cache *copy; /* no handler of this process reads it */
    struct progress progress;
    /* What the child that is being made may use: the copy, what we inherited ourselves, or null. */
    struct rule_cache *for_child;
} bequest;

/* A store costs a page fault, since the last child shares the page. */
#define COPY_IF_CHANGED(to, from)                                                                  \
    do {                                                                                           \
        const uint64_t value_ = atomic_load_explicit(&(from), memory_order_relaxed);               \
        if (atomic_load_explicit(&(to), memory_order_relaxed) != value_)                           \
            atomic_store_explicit(&(to), value_, memory_order_relaxed);                            \
    } while (0)

static void copy_part(struct rule_cache *to, const struct rule_cache *from, size_t part)
{
    for (size_t i = 0; part < SLOT_PARTS && i < SLOTS_PER_PART; i++)
        COPY_IF_CHANGED(to->piece_slots[part * SLOTS_PER_PART + i],
                        from->piece_slots[part * SLOTS_PER_PART + i]);
    for (size_t i = 0; part >= SLOT_PARTS && i < PIECE_BYTES; i++)
        COPY_IF_CHANGED(to->pieces[part - SLOT_PARTS][i], from->pieces[part - SLOT_PARTS][i]);
}

static void continue_copy(struct rule_cache *to, const struct rule_cache *from,
                          struct progress *progress)
{
    const uint32_t offer = from->offer.number;
    if (progress->next_part == 0 && progress->offer == offer)
        return;
    if (progress->next_part == 0)
        progress->offer = offer;
    for (const uint32_t count = from->offer.rule_count; progress->rule_count < count;
         progress->rule_count++)
        to->rules[progress->rule_count] = from->rules[progress->rule_count];
    const uint32_t parts = SLOT_PARTS + from->offer.piece_count;
    for (size_t i = 0; i < PARTS_PER_FORK && progress->next_part < parts; i++)
        copy_part(to, from, progress->next_part++);
    if (progress->next_part >= parts)
        progress->next_part = 0;
}

/* Returns whether the copy holds for the code that is loaded now. */
static bool update_copy(const struct channel *channel)
{
    const struct rule_cache *const cache = &channel->rules;
    const uint32_t version = cache->version;
    if (version % 2 || cache->generation != channel->generation ||
        (!bequest.copy && !(bequest.copy = pages_allocate(sizeof *bequest.copy))))
        return false;
    if (bequest.progress.version != version) {
        /* Under mlockall this fails, and the old rules are still there. */
        if (madvise(bequest.copy, sizeof *bequest.copy, MADV_DONTNEED) < 0)
            return false;
        bequest.progress = (struct progress){.version = version};
    }
    continue_copy(bequest.copy, cache, &bequest.progress);
    atomic_thread_fence(memory_order_acquire);
    return cache->version == version;
}

void inherited_rules_before_fork(const struct registry *registry)
{
    const struct channel *const channel = registry->channel;
    const bool ours_hold = registry->inherited.generation == channel->generation &&
                           registry->inherited.rules && !channel->rules.has_forgotten;
    bequest.for_child = channel->offers_rules && update_copy(channel) ? bequest.copy
                        : ours_hold                                   ? registry->inherited.rules
                                                                      : NULL;
}

/* What the parent had inherited is not unmapped, since the fork may have interrupted a walk. It
 * becomes the room for this process's own copy. */
void inherited_rules_after_fork(struct registry *registry)
{
    if (bequest.for_child && bequest.for_child == bequest.copy) {
        bequest.copy = registry->inherited.rules;
        registry->inherited.rules = bequest.for_child;
    }
    registry->inherited.generation = bequest.for_child ? registry->channel->generation : 0;
    bequest.progress = (struct progress){0};
}

void inherited_rules_forget(struct registry *registry)
{
    registry->inherited.generation = 0;
    bequest.progress = (struct progress){0};
}
