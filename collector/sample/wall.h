/* The wall profile: rounds of looks at every thread, while a request is open. */
#pragma once

#include "collector/sample/capture.h"
#include "collector/sample/kept.h"
#include "collector/sample/source.h"

int64_t wall_tick(struct collection *collection, const struct demand *demand);
/* Takes a CPU sample, or the answer to a signal. */
void wall_take(struct collection *collection, const struct sample *sample,
               const struct record *record);
void wall_flush(struct collection *collection);
void wall_reset(bool forked);

/* A thread's latest CPU sample, or null. */
const struct kept *wall_latest_running(pid_t tid);
