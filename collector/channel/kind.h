/* The kinds of profile. Each is a source of weighted stacks. */
#pragma once

enum { SAMPLE_VALUES = 4, THREAD_NAME_MAX = 16 };

/* What a sample's values and its `key` mean. */
enum profile_kind {
    PROFILE_CPU,          /* nanoseconds */
    PROFILE_WALL,         /* nanoseconds */
    PROFILE_THREADS,      /* 1, CPU nanoseconds, awaited mutex's owner, its address; key: id */
    PROFILE_THREADCREATE, /* threads */
    PROFILE_HEAP,         /* allocated objects and bytes, live objects and bytes; key: size */
    PROFILE_MUTEX,        /* contentions, nanoseconds */
    PROFILE_BLOCK,        /* contentions, nanoseconds */
    PROFILE_KIND_COUNT,
};
