/* The functions of untabled.c. */
#pragma once

#include "tests/hosts/host.h"

void untabled_outer(void (*callback)(void));
void untabled_leaf(void);
void untabled_leaf_with_locals(void);
void untabled_brief(void);
