/* The thread dump: one sample for each thread, as it is now. */
#pragma once

#include "collector/sample/capture.h"
#include "collector/sample/source.h"

void dump_threads(struct collection *collection, const struct flush *flush);
/* Takes the answer to a signal, which arrives while dump_threads empties the rings. */
void dump_take(const struct sample *sample, const struct record *record);
