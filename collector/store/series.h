/* What the history keeps. Stores on disk hold these numbers, so new ones go at the end. */
#pragma once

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
