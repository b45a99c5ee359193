/* Small tools that every layer uses. Functions that can fail return a negative errno and leave
 * their outputs untouched; destructors accept null. */
#pragma once

#include "collector/base/arch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MINIMUM(a, b) ((a) < (b) ? (a) : (b))
#define MAXIMUM(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* On the path of every sample. The linker keeps such functions together, on few pages. */
#define HOT __attribute__((hot))
/* A zeroed variable of many pages. The linker puts these last, so that the small ones share few
 * pages, each of which costs every new process a fault. */
#define LARGE_VARIABLE __attribute__((section(".bss.large")))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define EXPORT __attribute__((visibility("default")))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum { PAGE_BYTES_MIN = 4096 };

/* One line that tells a person why something failed, without "pprofd:" or a newline. */
struct reason {
    char text[512];
};

/* Addresses have 64 bits, whatever the size of a pointer. */
static inline void *pointer_to(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

static inline void close_fd(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* Moves a descriptor out of a CLEANUP(close_fd) variable. */
static inline int take_fd(int *fd)
{
    const int taken = *fd;
    *fd = -1;
    return taken;
}

/* Spreads every bit of a key over the whole result. */
static inline uint64_t hash_word(uint64_t word)
{
    word = (word ^ word >> 32) * 0x9e3779b97f4a7c15U;
    word = (word ^ word >> 29) * 0xbf58476d1ce4e5b9U;
    return word ^ word >> 32;
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return hash_word(hash);
}

/* For qsort and bsearch, over uint64_t. */
static inline int compare_words(const void *left, const void *right)
{
    const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}
