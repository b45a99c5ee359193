/* A runtime's name for a thread. It stands in for a name that the thread merely inherited, and is a
 * label of its own where that cannot show all of it. */
#pragma once

#include "collector/gather/sample.h"

struct target;

#define THREAD_NAME_LABEL "thread_name="

/* Applies the sample's `runtime_thread`, if it has one. `labels` are the sample's, or empty. */
void thread_name_apply(const struct target *target, struct sample *sample,
                       char labels[LABELS_TEXT_MAX]);
