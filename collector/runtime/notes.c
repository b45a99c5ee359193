/* Runs in signal handlers: nothing here calls the C library.
 *
 * A writer claims a slot by exchanging its key for BUSY, and then stores each word with release.
 * A reader that sees any new word therefore sees that the key has changed.
 *
 * A note goes in the least recently used of a few neighbouring slots, so that it lasts until the
 * gatherer comes by. The first slot holds no note: its `used` is the clock, which counts additions.
 * Those times only guide a choice, so their order is relaxed. */
#include "collector/runtime/notes.h"

enum { EMPTY = 0, BUSY = 2 /* keys are odd */, WAYS = 8 };

static uint64_t key_of(const struct pprofd_frame *frame)
{
    return hash_word(hash_word(frame->id) ^ frame->detail) | 1;
}

static size_t first_index(uint64_t key)
{
    return 1 + key / 2 % (FRAME_NOTES - WAYS);
}

/* 0 if the note is not there. Slots fill in order, and are never emptied. */
static size_t find_index(const struct note_slot *notes, uint64_t key)
{
    for (size_t i = first_index(key), limit = i + WAYS; i < limit; i++) {
        const uint64_t held = atomic_load_explicit(&notes[i].key, memory_order_acquire);
        if (held == key || held == EMPTY)
            return held == key ? i : 0;
    }
    return 0;
}

static uint64_t last_used(const struct note_slot *slot)
{
    return atomic_load_explicit(&slot->used, memory_order_relaxed);
}

void note_expect(const struct note_slot *notes, const struct pprofd_frame *frame)
{
    __builtin_prefetch(&notes[first_index(key_of(frame))]);
}

bool note_is_wanted(struct note_slot *notes, const struct pprofd_frame *frame)
{
    const size_t index = find_index(notes, key_of(frame));
    if (index != 0 && last_used(&notes[index]) != last_used(notes))
        atomic_store_explicit(&notes[index].used, last_used(notes), memory_order_relaxed);
    return index == 0;
}

void note_add(struct note_slot *notes, const struct pprofd_frame *frame,
              const union frame_note *note)
{
    const uint64_t key = key_of(frame);
    struct note_slot *const first = &notes[first_index(key)];
    struct note_slot *slot = first;
    for (size_t i = 1; i < WAYS && last_used(slot) != 0; i++)
        if (last_used(&first[i]) < last_used(slot))
            slot = &first[i];
    const uint64_t now = atomic_fetch_add_explicit(&notes->used, 1, memory_order_relaxed) + 1;
    atomic_store_explicit(&slot->used, now, memory_order_relaxed);
    if (atomic_exchange_explicit(&slot->key, BUSY, memory_order_acquire) == BUSY)
        return;
    for (size_t i = 0; i < FRAME_NOTE_WORDS; i++)
        atomic_store_explicit(&slot->words[i], note->words[i], memory_order_release);
    atomic_store_explicit(&slot->key, key, memory_order_release);
}

bool note_copy(const struct note_slot *notes, const struct pprofd_frame *frame,
               union frame_note *note)
{
    const uint64_t key = key_of(frame);
    const size_t index = find_index(notes, key);
    if (index == 0)
        return false;
    for (size_t i = 0; i < FRAME_NOTE_WORDS; i++)
        note->words[i] = atomic_load_explicit(&notes[index].words[i], memory_order_acquire);
    return atomic_load_explicit(&notes[index].key, memory_order_relaxed) == key;
}

bool note_find(const struct note_slot *notes, const struct pprofd_frame *frame,
               union frame_note *note)
{
    if (!note_copy(notes, frame, note))
        return false;
    note->name[sizeof note->name - 1] = note->file[sizeof note->file - 1] = '\0';
    return true;
}
