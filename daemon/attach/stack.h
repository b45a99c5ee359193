/* Unwinds the registers and the copy of a stack that a perf sample holds. */
#pragma once

#include "daemon/attach/rings.h"
#include "daemon/attach/target.h"

/* Writes the frames, leaf first, and returns how many: at least 1. */
uint32_t stack_unwind_sample(struct target *target, const struct ring_record *record,
                             frame_t frames[STACK_FRAMES_MAX + 1]);
