/* Runs in signal handlers: nothing here calls the C library. */
#include "collector/runtime/ruby/prefetch.h"

enum {
    WORD = sizeof(uint64_t),
    FRAMES_BYTES = 5120,
    FRAMES_GROWTH_BYTES = 1024, /* of those, beyond the last sample's */
    VALUES_BYTES = 3072,
    VALUES_GROWTH_BYTES = 512,
};

_Static_assert(WORD + RUBY_CONTEXT_BYTES + FRAMES_BYTES + VALUES_BYTES <=
                   RUBY_PREFETCH_WORDS * WORD,
               "there is room for all");

static struct ruby_last_sample *last_sample(const struct ruby *ruby,
                                            const struct pprofd_trace *trace)
{
    return &ruby->hints->last_samples[(uint32_t)trace->tid % RUBY_LAST_SAMPLES];
}

static uint64_t load(const _Atomic uint64_t *hint)
{
    return atomic_load_explicit(hint, memory_order_relaxed) / WORD * WORD;
}

/* Frames grow down from one end of a fiber's memory, and values up from the other. */
void ruby_prefetch(const struct ruby *ruby, struct pprofd_trace *trace,
                   struct ruby_prefetch *prefetch)
{
    const struct ruby_last_sample *const last = last_sample(ruby, trace);
    const uint64_t distance = load(&ruby->hints->context_distance);
    prefetch->count = 0;
    if (!ruby->is_caller || distance == 0 || load(&last->context) == 0)
        return;
    const uint64_t frames = load(&last->frame) - FRAMES_GROWTH_BYTES;
    const uint64_t values_limit = load(&last->value) + VALUES_GROWTH_BYTES;
    const uint64_t frames_size = load(&last->frames_limit) - frames;
    const uint64_t values_size = values_limit - load(&last->values_start);
    struct pprofd_range *const ranges = prefetch->ranges;
    ranges[0] = (struct pprofd_range){trace->thread - distance, WORD};
    ranges[1] = (struct pprofd_range){load(&last->context), RUBY_CONTEXT_BYTES};
    ranges[2] = (struct pprofd_range){frames, MINIMUM(frames_size, FRAMES_BYTES)};
    ranges[3].size = MINIMUM(values_size, VALUES_BYTES);
    ranges[3].start = values_limit - ranges[3].size;
    prefetch->count = trace->read_many(trace, ranges, RUBY_PREFETCH_RANGES, prefetch->words);
}

void ruby_prefetch_remember(const struct ruby *ruby, const struct pprofd_trace *trace,
                            const struct ruby_context *context, uint64_t value)
{
    struct ruby_last_sample *const last = last_sample(ruby, trace);
    const bool is_sane = value >= context->values_start && value < context->frame;
    atomic_store_explicit(&last->context, context->address, memory_order_relaxed);
    atomic_store_explicit(&last->frame, context->frame, memory_order_relaxed);
    atomic_store_explicit(&last->frames_limit, context->frames_limit, memory_order_relaxed);
    atomic_store_explicit(&last->values_start, context->values_start, memory_order_relaxed);
    atomic_store_explicit(&last->value, is_sane ? value : context->values_start,
                          memory_order_relaxed);
}

const uint64_t *ruby_prefetched(const struct ruby_prefetch *prefetch, uint64_t address, size_t size)
{
    if (!prefetch || (address | size) % WORD != 0)
        return NULL;
    const uint64_t *words = prefetch->words;
    for (size_t i = 0; i < prefetch->count; words += prefetch->ranges[i++].size / WORD) {
        const struct pprofd_range range = prefetch->ranges[i];
        if (size <= range.size && address - range.start <= range.size - size)
            return words + (address - range.start) / WORD;
    }
    return NULL;
}

bool ruby_copy_prefetched(const struct ruby_prefetch *prefetch, uint64_t address, void *bytes,
                          size_t size)
{
    typedef uint64_t any_word __attribute__((aligned(1), may_alias));
    const uint64_t *const words = ruby_prefetched(prefetch, address, size);
    for (size_t i = 0; words && i < size / WORD; i++) {
        ((any_word *)bytes)[i] = words[i];
        __asm__("" : "+r"(i)); /* or the loop may become a call of memcpy */
    }
    return words != NULL;
}
