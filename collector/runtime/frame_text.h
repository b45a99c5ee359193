/* The text of a sample's FRAME_TEXT frames, as the gatherer puts it together. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/base/public.h"
#include "collector/channel/frame.h"

enum { FRAME_TEXT_BYTES_MAX = 60 << 10, FRAME_TEXT_SLOTS = 2048, DESCRIPTION_SLOTS = 1 << 13 };

/* Zeroed, it is empty. */
struct frame_text {
    uint32_t size;
    uint32_t edition; /* slots of any other are empty */
    struct {
        uint32_t edition;
        uint32_t offset;
    } slots[FRAME_TEXT_SLOTS];
    char bytes[FRAME_TEXT_BYTES_MAX];
};

/* Call it before each sample, which then adds at most SAMPLE_FRAMES_MAX texts. */
void frame_text_clear(struct frame_text *text);
/* The frame for "NAME\nFILE\nLINE", or for a name alone. [truncated] when there is no room. */
frame_t frame_text_add(struct frame_text *text, const char *string);

/* What tracers have said of their frames. Zeroed, it is empty. */
struct descriptions {
    struct buffer slots;
    struct buffer strings;
};

/* The texts of a frame's functions, innermost first, one after another until an empty one. They are
 * valid until the next call. Null if its tracer cannot tell. */
const char *descriptions_find(struct descriptions *known, const struct pprofd_tracer *tracer,
                              const struct pprofd_frame *frame);
void descriptions_free(struct descriptions *known);
