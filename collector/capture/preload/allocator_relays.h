/* A wrapper calls the next definition of its name. A relay calls one definition in one library, so
 * it can stand in for that function for any caller, and the call reaches the same allocator.
 *
 * The functions here must not be called from two threads at once. */
#pragma once

#include "collector/capture/preload/loaded.h"

enum relay_action {
    RELAY_ALLOCATE,
    RELAY_ALLOCATE_TEXT,     /* its size is the length of the result */
    RELAY_ALLOCATE_INDIRECT, /* gives the block through a pointer, and returns an error */
    RELAY_REALLOCATE,
    RELAY_REALLOCATE_OR_FREE,
    RELAY_REALLOCATE_INDIRECT,
    RELAY_FREE,
    RELAY_MEASURE,      /* malloc_usable_size */
    RELAY_DESTROY_HEAP, /* mi_heap_destroy, which frees all of a heap's blocks */
};

struct allocator_function {
    char name[40];
    uint8_t action; /* enum relay_action */
    /* A letter each: b for the block, s for its size, n for a count of that size, and - for any
     * other. Those at the end that do not matter are left out. */
    char arguments[7];
};

/* All that allocators are known to have, and then one with no name. */
extern const struct allocator_function allocator_functions[];

enum { ALLOCATOR_FUNCTIONS_MAX = 192 };

/* The address of a new relay to a library's function, or 0 if none is left. `space` stands for the
 * library's link namespace. */
uintptr_t relay_make(const void *space, const struct loaded *library,
                     const struct allocator_function *function, uintptr_t definition);
/* Takes back the relays to `library`'s address, and to libraries that have left its namespace,
 * whose list begins at `first`. */
void relays_reclaim(const void *space, const struct link_map *first,
                    const struct link_map *library);
/* Calls from this library are not counted. It is an allocator that may get its memory from another,
 * and whose own blocks are counted. */
void relays_ignore_caller(const struct link_map *library);
