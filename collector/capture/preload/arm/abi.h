/* See abi.h. */
#pragma once

#include <stdint.h>

#define OLDEST_VERSION "GLIBC_2.4"
#define SPAWN_VERSION "GLIBC_2.15"
#define CONDITION_VERSION "GLIBC_2.4"
#define SIZED(head, tail) head##j##tail
#define TIMED_SYMBOL(name) "__" #name "64"
#define HAS_TIME32 1

/* The struct timespec of a program that was built without _TIME_BITS=64. */
struct timespec32 {
    int32_t tv_sec;
    int32_t tv_nsec;
};
