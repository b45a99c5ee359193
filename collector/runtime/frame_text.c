#include "collector/runtime/frame_text.h"

#include <stdio.h>
#include <string.h>

enum { DESCRIPTIONS_BYTES_MAX = 2 << 20, INLINED_MAX = 64 };

_Static_assert((int)FRAME_TEXT_SLOTS > (int)SAMPLE_FRAMES_MAX, "a search must find an empty slot");

struct description {
    const struct pprofd_tracer *tracer;
    uint64_t id;
    uint64_t detail;
    size_t string;
};

void frame_text_clear(struct frame_text *text)
{
    if (text->size == 0 && text->edition != 0)
        return;
    text->size = 0;
    if (++text->edition == UINT32_MAX) {
        memset(text->slots, 0, sizeof text->slots);
        text->edition = 1;
    }
}

frame_t frame_text_add(struct frame_text *text, const char *string)
{
    const size_t size = strlen(string) + 1;
    size_t slot = hash_bytes(string, size) % FRAME_TEXT_SLOTS;
    for (; text->slots[slot].edition == text->edition; slot = (slot + 1) % FRAME_TEXT_SLOTS)
        if (strcmp(text->bytes + text->slots[slot].offset, string) == 0)
            return frame_make(FRAME_TEXT, text->slots[slot].offset);
    if (size > sizeof text->bytes - text->size)
        return frame_marker(MARKER_TRUNCATED);
    text->slots[slot].edition = text->edition;
    text->slots[slot].offset = text->size;
    memcpy(text->bytes + text->size, string, size);
    text->size += (uint32_t)size;
    return frame_make(FRAME_TEXT, text->slots[slot].offset);
}

/* A newline would end the name early. */
static void flatten(char *name)
{
    while ((name = strchr(name, '\n')))
        *name = ' ';
}

/* Appends the texts to the strings. */
static bool describe(struct descriptions *known, const struct pprofd_tracer *tracer,
                     const struct pprofd_frame *frame)
{
    for (int depth = 0; depth < INLINED_MAX; depth++) {
        struct pprofd_frame_info info = {.size = sizeof info, .depth = depth};
        char text[sizeof info + 16];
        if (tracer->describe(tracer->context, frame, &info) < 0 || !info.name[0])
            return false;
        info.name[sizeof info.name - 1] = info.file[sizeof info.file - 1] = '\0';
        flatten(info.name);
        flatten(info.file);
        (void)snprintf(text, sizeof text, "%s\n%s\n%d", info.name, info.file,
                       MAXIMUM(info.line, 0));
        if (buffer_append(&known->strings, text, strlen(text) + 1) < 0)
            return false;
        if (!info.inlined)
            return buffer_append(&known->strings, "", 1) == 0;
    }
    return false;
}

const char *descriptions_find(struct descriptions *known, const struct pprofd_tracer *tracer,
                              const struct pprofd_frame *frame)
{
    /* A process can claim to have frames for a runtime that only steps. */
    if (!tracer->describe)
        return NULL;
    if (known->strings.size > DESCRIPTIONS_BYTES_MAX)
        descriptions_free(known);
    if (!known->slots.data &&
        !buffer_extend(&known->slots, DESCRIPTION_SLOTS * sizeof(struct description)))
        return NULL;
    struct description *const slot =
        (struct description *)known->slots.data +
        hash_word(hash_word(frame->id) ^ frame->detail) % DESCRIPTION_SLOTS;
    if (slot->tracer != tracer || slot->id != frame->id || slot->detail != frame->detail) {
        const size_t string = known->strings.size;
        if (!describe(known, tracer, frame)) {
            known->strings.size = string;
            return NULL;
        }
        *slot = (struct description){tracer, frame->id, frame->detail, string};
    }
    return (const char *)known->strings.data + slot->string;
}

void descriptions_free(struct descriptions *known)
{
    buffer_free(&known->slots);
    buffer_free(&known->strings);
}
