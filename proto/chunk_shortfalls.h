/* A chunk's location holds an index into this list, so new ones go at the end. */
#pragma once

#include "collector/symbol/shortfall.h"

static const enum shortfall chunk_shortfalls[] = {
    SHORTFALL_NONE,
    SHORTFALL_CLOSED_EARLY,
    SHORTFALL_SPLIT_DWARF,
    SHORTFALL_NO_SUPPLEMENT,
    SHORTFALL_DEBUG_FILE_REFUSED,
    SHORTFALL_UNSUPPORTED,
    SHORTFALL_MALFORMED,
    SHORTFALL_NO_FILE,
};

/* For the others, which would have passed if the name could be looked up again. */
enum { CHUNK_SHORTFALL_EARLY = 1 };
