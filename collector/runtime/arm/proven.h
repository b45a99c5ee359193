/* See built_ins.h. */
#pragma once

#define PROVEN_BUILT_INS (1U << BUILT_IN_GENERATED)
