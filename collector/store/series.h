/* What the history keeps. Stores on disk hold these numbers, so new ones go at the end. */
#pragma once

#include "collector/channel/kind.h"

enum series {
    /* Amounts, which add up over time. */
    SERIES_CPU,          /* nanoseconds */
    SERIES_WALL,         /* nanoseconds */
    SERIES_ALLOCATED,    /* objects and bytes */
    SERIES_MUTEX,        /* contentions and nanoseconds */
    SERIES_BLOCK,        /* contentions and nanoseconds */
    SERIES_THREADCREATE, /* threads */
    /* The change in live objects and bytes, which may be negative. What is live at some moment is
     * the sum of all the changes until then. */
    SERIES_LIVE,
    /* These two have no stack. */
    SERIES_RESIDENT, /* the bytes of all the processes together, in each of its seconds */
    SERIES_COMMENT,  /* its labels are the text, and its key the enum profile_kind that it is for */
    SERIES_COUNT,
};

/* The series that holds a kind's amounts. Threads have none. */
static inline enum series series_of(enum profile_kind kind)
{
    static const enum series series[PROFILE_KIND_COUNT] = {
        [PROFILE_CPU] = SERIES_CPU,        [PROFILE_WALL] = SERIES_WALL,
        [PROFILE_THREADS] = SERIES_COUNT,  [PROFILE_THREADCREATE] = SERIES_THREADCREATE,
        [PROFILE_HEAP] = SERIES_ALLOCATED, [PROFILE_MUTEX] = SERIES_MUTEX,
        [PROFILE_BLOCK] = SERIES_BLOCK};
    return series[kind];
}
