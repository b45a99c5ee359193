/* Some functions are freed before the gatherer could read their names. So the signal handler reads
 * those itself, and leaves a note in the channel. All of this is safe in a signal handler. */
#pragma once

#include "collector/channel/tracing.h"

/* What a frame was. */
union frame_note {
    struct {
        int line;
        char name[76];
        char file[240];
    };
    char text[FRAME_NOTE_WORDS * sizeof(uint64_t)]; /* see noted_names.h */
    uint64_t words[FRAME_NOTE_WORDS];
};

_Static_assert(sizeof(union frame_note) == FRAME_NOTE_WORDS * sizeof(uint64_t), "all is copied");

/* In each, `notes` are the channel's FRAME_NOTES. A later note may take the slot of one that has
 * not been asked about for a while. Slots are seldom in the processor's cache: expecting each of
 * many notes, before asking about any, lets it fetch them side by side. */
void note_expect(const struct note_slot *notes, const struct pprofd_frame *frame);
bool note_is_wanted(struct note_slot *notes, const struct pprofd_frame *frame);
void note_add(struct note_slot *notes, const struct pprofd_frame *frame,
              const union frame_note *note);
bool note_copy(const struct note_slot *notes, const struct pprofd_frame *frame,
               union frame_note *note);
/* The same, with `name` and `file` ended, whatever the process wrote. */
bool note_find(const struct note_slot *notes, const struct pprofd_frame *frame,
               union frame_note *note);
