/* The collector's view of the library's label sets. */
#pragma once

#include "collector/base/label_sets.h"

void labels_attach(struct label_sets *sets);
/* As in struct sample. Null for set 0, which is empty. */
const char *labels_text(uint32_t set);
/* How many labels have found no room since the last call. */
uint32_t labels_take_overflows(void);
