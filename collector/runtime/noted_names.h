/* For a runtime whose tracer names every function itself, in a note, when it first meets it. A
 * frame's id then stands for a name and a file, and its detail is the line. Nothing is read later,
 * so the function may be freed, and the process may end. Safe in a signal handler. */
#pragma once

#include "collector/runtime/notes.h"

enum { NAME_TEXT_BYTES = 512 };

/* A name or a path as it is put together. What does not fit is left out. */
struct name_text {
    size_t size;
    char bytes[NAME_TEXT_BYTES];
};

void name_text_add(struct name_text *text, const char *bytes, size_t size);
#define NAME_TEXT_ADD(text, literal) name_text_add(text, literal, sizeof(literal) - 1)
/* Adds "BASE:LINE", with the file's base name. */
void name_text_add_place(struct name_text *text, const struct name_text *file, uint32_t line);
/* Adds the process's bytes, up to `size` of them or the first NUL. False if they are not there. */
bool name_text_read(struct name_text *text, struct pprofd_trace *trace, uint64_t address,
                    uint64_t size);

void noted_name_expect(const struct note_slot *notes, uint64_t id);
bool noted_name_is_wanted(struct note_slot *notes, uint64_t id);
/* An empty name stands for the file's. If the two are too long for a note, "..." takes the place of
 * the name's end or the path's start. */
void noted_name_add(struct note_slot *notes, uint64_t id, const struct name_text *name,
                    const struct name_text *file);
/* As a pprofd_tracer's `describe`. */
int noted_name_describe(const struct note_slot *notes, const struct pprofd_frame *frame,
                        struct pprofd_frame_info *info);
