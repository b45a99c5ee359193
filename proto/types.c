/* The table of profile types. Names and units are Go's wherever Go has the profile. */
#include "proto/types.h"

#include <string.h>

#define HEAP_TYPE                                                                                  \
    .flag = "--heap", .kind = PROFILE_HEAP, .cumulative = true, .value_count = 4,                  \
    .values = {{"alloc_objects", "count"},                                                         \
               {"alloc_space", "bytes"},                                                           \
               {"inuse_objects", "count"},                                                         \
               {"inuse_space", "bytes"}},                                                          \
    .period = {"space", "bytes"}
#define LOCK_TYPE                                                                                  \
    .flag = "--locks", .cumulative = true, .value_count = 2, .default_value = 1,                   \
    .values = {{"contentions", "count"}, {"delay", "nanoseconds"}},                                \
    .period = {"contentions", "count"}
#define TIME_TYPE(clock)                                                                           \
    .windowed = true, .value_count = 2, .default_value = 1,                                        \
    .values = {{"samples", "count"}, {clock, "nanoseconds"}}, .period = {clock, "nanoseconds"}
#define COUNT_TYPE(what) .value_count = 1, .values = {{what, "count"}}, .period = {what, "count"}

const struct profile_type profile_types[PROFILE_TYPE_COUNT] = {
    {"profile", "Where CPU time goes", .kind = PROFILE_CPU, TIME_TYPE("cpu")},
    {"wall", "Where every thread's time goes, running or waiting", .kind = PROFILE_WALL,
     TIME_TYPE("wall")},
    {"threads", "What each thread is doing now", .kind = PROFILE_THREADS, COUNT_TYPE("threads")},
    {"goroutine", "The threads, under the name that scrapers ask for", .kind = PROFILE_THREADS,
     COUNT_TYPE("goroutine")},
    {"threadcreate", "Where threads were started", .kind = PROFILE_THREADCREATE, .cumulative = true,
     COUNT_TYPE("threadcreate")},
    {"heap", "Memory in use, by where it was allocated", HEAP_TYPE, .default_value = 3},
    {"allocs", "All memory allocated since the start", HEAP_TYPE, .default_value = 1},
    {"mutex", "Who held the locks that others waited for", LOCK_TYPE, .kind = PROFILE_MUTEX},
    {"block", "Where threads waited for locks, conditions and semaphores", LOCK_TYPE,
     .kind = PROFILE_BLOCK},
};

const struct profile_type *profile_type_named(const char *name)
{
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++)
        if (strcmp(profile_types[i].name, name) == 0)
            return &profile_types[i];
    return NULL;
}

const struct profile_type *profile_type_of_kind(enum profile_kind kind)
{
    for (size_t i = 0; i < PROFILE_TYPE_COUNT; i++)
        if (profile_types[i].kind == kind)
            return &profile_types[i];
    return NULL;
}

void value_reader_next(struct value_reader *reader, const int64_t stored[SAMPLE_VALUES],
                       int64_t shown[SAMPLE_VALUES])
{
    memcpy(shown, stored, SAMPLE_VALUES * sizeof *shown);
    if (!reader->type->windowed)
        return;
    const int64_t period = MAXIMUM(reader->period, 1);
    reader->carried_ns += stored[0] % period;
    const int64_t rounded = reader->carried_ns * 2 >= period ? 1 : 0;
    reader->carried_ns -= rounded * period;
    shown[0] = stored[0] / period + rounded;
    shown[1] = stored[0];
}
