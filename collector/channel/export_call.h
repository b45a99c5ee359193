/* A call of pprofd_write_profile, when the gatherer is in another process. The gatherer makes the
 * profile in its own memory, and the caller fetches it from here, one piece for each ticket. */
#pragma once

#include "collector/base/lock.h"

enum { EXPORTS_MAX = 8, EXPORT_NAME_MAX = 16, EXPORT_PIECE_BYTES = 64 << 10 };

/* The caller publishes `asked` after its fields, and the gatherer `answered` after its own, each
 * with release. */
struct export_call {
    struct lock lock; /* held by the thread that is calling */
    _Atomic uint32_t asked;
    _Atomic uint32_t answered;

    _Atomic uint32_t cut_short; /* the profiler has been stopped, so the window is to end now */
    _Atomic uint32_t milliseconds;
    _Atomic uint64_t offset; /* of the piece that is wanted; 0 asks for a new profile */
    char name[EXPORT_NAME_MAX];

    int64_t result; /* the size of the whole profile, or a negative errno */
};
