/* The body of a module or a class runs once and is freed, mostly before the gatherer could read
 * its name. So the signal handler reads that one itself, and leaves a note.
 * Runs in signal handlers: nothing here calls the C library.
 *
 * A writer claims a slot by exchanging its key for BUSY, and then stores each word with release.
 * A reader that sees any new word therefore sees that the key has changed. */
#include "collector/runtime/cpython/cpython.h"

enum { BUSY = 2 /* keys are odd */, LINE_TABLE_BYTES_MAX = 16 << 10 };

static uint64_t key_of(const struct pprofd_frame *frame)
{
    return hash_word(hash_word(frame->id) ^ frame->detail) | 1;
}

static struct python_note *slot_of(const struct cpython *python, uint64_t key)
{
    return &python->notes[key / 2 % PYTHON_NOTES];
}

void cpython_note_add(const struct cpython *python, struct pprofd_trace *reader,
                      const struct cpython_code *code, const struct pprofd_frame *frame)
{
    const struct cpython_layout *const layout = python->layout;
    const uint64_t key = key_of(frame);
    struct python_note *const slot = slot_of(python, key);
    uint64_t before = atomic_load_explicit(&slot->key, memory_order_relaxed);
    union cpython_note note;
    if (before == key || before == BUSY ||
        cpython_read_string(layout, reader, word_at(code->words, PYTHON_CODE_QUALIFIED_NAME),
                            note.name, sizeof note.name) != 0 ||
        cpython_read_string(layout, reader, word_at(code->words, PYTHON_CODE_FILE), note.file,
                            sizeof note.file) != 0)
        return;
    note.line = cpython_read_line(layout, reader, code, cpython_index(frame), LINE_TABLE_BYTES_MAX);
    if (!atomic_compare_exchange_strong_explicit(&slot->key, &before, BUSY, memory_order_acquire,
                                                 memory_order_relaxed))
        return;
    for (size_t i = 0; i < PYTHON_NOTE_WORDS; i++)
        atomic_store_explicit(&slot->words[i], note.words[i], memory_order_release);
    atomic_store_explicit(&slot->key, key, memory_order_release);
}

bool cpython_note_find(const struct cpython *python, const struct pprofd_frame *frame,
                       union cpython_note *note)
{
    const uint64_t key = key_of(frame);
    const struct python_note *const slot = slot_of(python, key);
    if (atomic_load_explicit(&slot->key, memory_order_acquire) != key)
        return false;
    for (size_t i = 0; i < PYTHON_NOTE_WORDS; i++)
        note->words[i] = atomic_load_explicit(&slot->words[i], memory_order_acquire);
    return atomic_load_explicit(&slot->key, memory_order_relaxed) == key;
}
