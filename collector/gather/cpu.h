/* Where every CPU sample passes, whatever took it. */
#pragma once

#include "collector/gather/target.h"

/* Counts a sample, and hands it to the sink. `thread` is given if the sample has that thread's own
 * stack, which the wall profile then uses too, with its set of labels and its generation. */
void cpu_add(struct target *target, struct target_thread *thread, struct sample *sample,
             uint32_t labels, uint32_t generation);
/* The counter of CPU time that a sample belongs to. */
enum counter cpu_counter_for(const struct sample *sample);
/* For a sample from a ring, before cpu_add; see cpu_fill_cancel. */
void cpu_cancel_repeated(struct target *target, const struct record *record, struct sample *sample);
