/* Runs in signal handlers: nothing here calls the C library.
 *
 * A writer claims a slot by exchanging its key for BUSY, and then stores each word with release.
 * A reader that sees any new word therefore sees that the key has changed. */
#include "collector/runtime/notes.h"

enum { BUSY = 2 /* keys are odd */ };

static uint64_t key_of(const struct pprofd_frame *frame)
{
    return hash_word(hash_word(frame->id) ^ frame->detail) | 1;
}

static size_t index_of(uint64_t key)
{
    return key / 2 % FRAME_NOTES;
}

bool note_is_wanted(const struct note_slot *notes, const struct pprofd_frame *frame)
{
    const uint64_t key = key_of(frame);
    const uint64_t held = atomic_load_explicit(&notes[index_of(key)].key, memory_order_relaxed);
    return held != key && held != BUSY;
}

void note_add(struct note_slot *notes, const struct pprofd_frame *frame,
              const union frame_note *note)
{
    const uint64_t key = key_of(frame);
    struct note_slot *const slot = &notes[index_of(key)];
    if (atomic_exchange_explicit(&slot->key, BUSY, memory_order_acquire) == BUSY)
        return;
    for (size_t i = 0; i < FRAME_NOTE_WORDS; i++)
        atomic_store_explicit(&slot->words[i], note->words[i], memory_order_release);
    atomic_store_explicit(&slot->key, key, memory_order_release);
}

bool note_find(const struct note_slot *notes, const struct pprofd_frame *frame,
               union frame_note *note)
{
    const uint64_t key = key_of(frame);
    const struct note_slot *const slot = &notes[index_of(key)];
    if (atomic_load_explicit(&slot->key, memory_order_acquire) != key)
        return false;
    for (size_t i = 0; i < FRAME_NOTE_WORDS; i++)
        note->words[i] = atomic_load_explicit(&slot->words[i], memory_order_acquire);
    note->name[sizeof note->name - 1] = note->file[sizeof note->file - 1] = '\0';
    return atomic_load_explicit(&slot->key, memory_order_relaxed) == key;
}
