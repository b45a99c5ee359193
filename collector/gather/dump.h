/* The thread dump: one sample for each thread of each target, as it is now. */
#pragma once

#include "collector/gather/inspect.h"

void dump_threads(struct gatherer *gatherer, const struct flush *flush);
/* Answers arrive while dump_threads drains the targets. */
void dump_take_answer(struct target *target, const struct target_thread *thread,
                      const struct stack_answer *answer);
