/* The profiler's own figures, as /metrics shows them. Each process counts for itself, and the
 * leader adds up its family. */
#pragma once

#include "collector/base/common.h"

enum counter {
    COUNTER_SAMPLES_WARM,
    COUNTER_SAMPLES_COLD,
    COUNTER_SAMPLES_LOST,
    COUNTER_STACKS_TRUNCATED,
    /* In the order of the failures in enum marker. */
    COUNTER_NO_UNWIND_INFO,
    COUNTER_BAD_UNWIND_INFO,
    COUNTER_UNREADABLE_STACK,
    COUNTER_UNKNOWN_CODE,
    COUNTER_NO_ROOM,
    COUNTER_OTHER_STACK,
    COUNTER_SAMPLED_NS,
    COUNTER_UNSAMPLED_NS,
    COUNTER_LOST_NS,
    COUNTER_PROFILER_NS,
    COUNTER_RULES_LEARNED,
    /* In the order of enum pprofd_trace_result. */
    COUNTER_TRACES_SUCCESS,
    COUNTER_TRACES_EMPTY,
    COUNTER_TRACES_OVERFLOW,
    COUNTER_TRACES_FAILURE,
    COUNTER_FRAMES_UNDESCRIBED,
    COUNTER_LABEL_OVERFLOWS,
    COUNTER_HEAP_SAMPLES,
    COUNTER_LOCK_SAMPLES,
    COUNTER_STORE_OVERFLOWS,
    COUNTER_MEMBERS_JOINED,
    COUNTER_MEMBERS_REFUSED,
    GAUGE_THREADS,
    GAUGE_THREADS_UNSAMPLED,
    GAUGE_PROCESSES,
    GAUGE_MODULES,
    GAUGE_STORE_NODES,
    GAUGE_STORE_BYTES,
    GAUGE_STORE_LIMIT_BYTES,
    GAUGE_HISTORY_NS,
    GAUGE_HISTORY_BYTES,
    GAUGE_HZ,
    COUNTER_COUNT,
};

struct counter_description {
    const char *name;   /* neighbours with one name are one metric */
    const char *labels; /* as written between the braces, or null */
    const char *help;   /* on the first of a metric's rows */
    bool gauge;
    bool nanoseconds; /* shown in seconds */
    bool leader_only; /* a member's value is not added */
};

extern const struct counter_description counter_descriptions[COUNTER_COUNT];

struct counters {
    uint64_t values[COUNTER_COUNT];
};
