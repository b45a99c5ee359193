/* Turns perf's records into CPU samples, and into news of processes, threads and code. */
#pragma once

#include "collector/gather/perf/rings.h"

/* For rings_drain, with the sampler as its context. */
void records_take(void *context, const struct ring_record *record);
