#include "collector/capture/labels.h"

#include "collector/channel/untrusted.h"

#include <string.h>

/* A set's text never changes, so threads that race here write the same bytes. */
__attribute__((noinline)) static void publish(struct channel *channel,
                                              const struct label_sets *sets, uint32_t set)
{
    const char *const text = label_sets_text(sets, set);
    if (!text[0])
        return;
    untrusted_copy(channel->label_text + (text - sets->text), text, strlen(text) + 1);
    atomic_store_explicit(&channel->label_offsets[set], (uint32_t)(text - sets->text),
                          memory_order_release);
}

void labels_carry(struct thread *thread, struct label_sets *sets, uint32_t set)
{
    struct channel *const channel = registry_channel(thread->registry);
    if (!channel)
        return;
    if (set != 0 &&
        UNLIKELY(atomic_load_explicit(&channel->label_offsets[set], memory_order_acquire) == 0))
        publish(channel, sets, set);
    if (UNLIKELY(atomic_load_explicit(&sets->overflows, memory_order_relaxed) != 0))
        channel->label_overflows += atomic_exchange(&sets->overflows, 0);
    atomic_store_explicit(&thread->slot->labels, set, memory_order_release);
}
