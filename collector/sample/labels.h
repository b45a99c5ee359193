/* The sets of labels that threads carry. A set's number stands for it in a record. */
#pragma once

#include "collector/base/common.h"

/* As in struct sample. Null for set 0, which is empty. */
const char *labels_text(uint32_t set);
