/* Unwinds the registers and the copy of a stack that a perf sample holds. */
#pragma once

#include "collector/gather/perf/rings.h"
#include "collector/gather/target.h"

/* Sets the sample's frames and text, as compose.h does. False if the record has no stack. */
bool stack_compose(struct target *target, const struct ring_record *record, struct sample *result);
void stack_read_kernel(const struct ring_record *record, struct kernel_stack *stack);
