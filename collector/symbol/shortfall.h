/* Why an address has a poorer name than its files should give it. Each is told in a comment. */
#pragma once

#include <stdbool.h>

enum shortfall {
    SHORTFALL_NONE,
    /* Those that last for as long as the files stay as they are. */
    SHORTFALL_SPLIT_DWARF,
    SHORTFALL_NO_SUPPLEMENT,
    SHORTFALL_DEBUG_FILE_REFUSED,
    SHORTFALL_UNSUPPORTED,
    SHORTFALL_MALFORMED,
    /* Those that may pass. */
    SHORTFALL_CLOSED_EARLY,
    SHORTFALL_NO_FILE,
    SHORTFALL_NO_DESCRIPTOR,
    SHORTFALL_NO_MEMORY,
    SHORTFALL_NO_TIME,
    SHORTFALL_COUNT,
};

static inline bool shortfall_may_pass(enum shortfall shortfall)
{
    return shortfall >= SHORTFALL_CLOSED_EARLY;
}

/* Where there are several, the one listed last is told. */
static inline void shortfall_add(enum shortfall *known, enum shortfall another)
{
    if (another > *known)
        *known = another;
}
