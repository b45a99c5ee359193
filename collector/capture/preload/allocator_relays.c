#include "collector/capture/preload/allocator_relays.h"

#include "collector/capture/preload/allocator.h"

#include <string.h>

/* Every allocator's function takes at most six words and returns at most one, so all can be called
 * as this one type. On 32-bit ARM the last two are read from the caller's stack, passed or not. */
#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
typedef uintptr_t any_function(PARAMETERS);

enum {
    RELAYS = 256,
    ARGUMENTS_MAX = 6,
    ABSENT = ARGUMENTS_MAX, /* the position of an argument that a function does not have */
};

/* The beginning of mi_heap_area_t. */
struct mimalloc_area {
    void *blocks;
    size_t reserved_bytes, committed_bytes;
};

typedef bool mimalloc_visitor(const void *heap, const struct mimalloc_area *area, void *block,
                              size_t size, void *context);

/* Of a library's code. */
struct range {
    uintptr_t start, limit;
};

static struct relay {
    any_function *definition; /* null while the relay is free */
    uint8_t action;
    uint8_t block, size, count; /* the positions of these arguments */
    bool (*visit_heap)(const void *heap, bool each_block, mimalloc_visitor *visitor, void *context);
    struct range own_calls; /* allocations from here are a part of another, which is counted */
    const void *space;
    const void *library; /* its dynamic section */
} relays[RELAYS];

static struct range ignored_calls;

static bool is_in(struct range range, const void *address)
{
    return (uintptr_t)address >= range.start && (uintptr_t)address < range.limit;
}

static bool forget_area(const void *heap, const struct mimalloc_area *area, void *block,
                        size_t size, void *context)
{
    (void)heap, (void)block, (void)size, (void)context;
    live_table_remove_range(&pprofd_private_heap.blocks, (uintptr_t)area->blocks,
                            area->committed_bytes);
    return true;
}

static uintptr_t call(const struct relay *relay, const uintptr_t *a)
{
    return relay->definition(a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* These are inlined, so that allocation_end has the return address of `run`. */
#define INLINED __attribute__((always_inline)) static inline

INLINED uintptr_t allocate(const struct relay *relay, const uintptr_t *arguments, size_t size)
{
    const struct allocation before = allocation_begin();
    const uintptr_t result = call(relay, arguments);
    void *block = (void *)result;
    if (relay->action == RELAY_ALLOCATE_INDIRECT)
        block = (int)result == 0 ? *(void **)arguments[relay->block] : NULL;
    else if (relay->action == RELAY_ALLOCATE_TEXT)
        size = block ? strlen(block) + 1 : 0;
    allocation_end(before, block, size);
    return result;
}

INLINED uintptr_t reallocate(const struct relay *relay, const uintptr_t *arguments, size_t size)
{
    void *const given = (void *)arguments[relay->block];
    const bool is_indirect = relay->action == RELAY_REALLOCATE_INDIRECT && given;
    void *const block = is_indirect ? *(void **)given : given;
    const live_ticket ticket = reallocation_begin(block);
    const struct allocation before = allocation_begin();
    const uintptr_t result = call(relay, arguments);
    void *moved = (void *)result;
    if (relay->action == RELAY_REALLOCATE_INDIRECT)
        moved = is_indirect && (int)result == 0 ? *(void **)given : NULL;
    reallocation_end(ticket, (uintptr_t)block,
                     !moved && size > 0 && relay->action != RELAY_REALLOCATE_OR_FREE);
    allocation_end(before, moved, size);
    return result;
}

__attribute__((noinline)) static uintptr_t run(PARAMETERS, size_t number, const void *caller)
{
    const struct relay *const relay = &relays[number];
    const uintptr_t arguments[] = {a, b, c, d, e, f, [ABSENT] = 1};
    void *const block = (void *)arguments[relay->block];
    size_t size;
    if (__builtin_mul_overflow(arguments[relay->count], arguments[relay->size], &size))
        size = SIZE_MAX;
    if (UNLIKELY(is_in(ignored_calls, caller)))
        return call(relay, arguments);
    switch (relay->action) {
    case RELAY_FREE:
        allocation_forget(block);
        return call(relay, arguments);
    case RELAY_DESTROY_HEAP:
        if (relay->visit_heap)
            relay->visit_heap(block, false, forget_area, NULL);
        return call(relay, arguments);
    case RELAY_MEASURE:
        return allocation_measured(block, call(relay, arguments));
    case RELAY_REALLOCATE:
    case RELAY_REALLOCATE_OR_FREE:
    case RELAY_REALLOCATE_INDIRECT:
        return reallocate(relay, arguments, size);
    default:
        return is_in(relay->own_calls, caller) ? call(relay, arguments)
                                               : allocate(relay, arguments, size);
    }
}

/* A caller brings no context, so each relay has an entry point of its own, named in hexadecimal. */
// clang-format off
#define SIXTEEN(X, high)                                                                           \
    X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)        \
    X(high##8) X(high##9) X(high##a) X(high##b) X(high##c) X(high##d) X(high##e) X(high##f)
#define EACH_RELAY(X)                                                                              \
    SIXTEEN(X, 0) SIXTEEN(X, 1) SIXTEEN(X, 2) SIXTEEN(X, 3) SIXTEEN(X, 4) SIXTEEN(X, 5)            \
    SIXTEEN(X, 6) SIXTEEN(X, 7) SIXTEEN(X, 8) SIXTEEN(X, 9) SIXTEEN(X, a) SIXTEEN(X, b)            \
    SIXTEEN(X, c) SIXTEEN(X, d) SIXTEEN(X, e) SIXTEEN(X, f)
#define DEFINE_ENTRY(number)                                                                       \
    static uintptr_t allocator_relay_##number(PARAMETERS)                                          \
    {                                                                                              \
        return run(a, b, c, d, e, f, 0x##number, __builtin_return_address(0));                     \
    }
#define LIST_ENTRY(number) allocator_relay_##number,

EACH_RELAY(DEFINE_ENTRY)
static any_function *const entries[RELAYS] = {EACH_RELAY(LIST_ENTRY)};
// clang-format on

static uint8_t position(const struct allocator_function *function, char letter)
{
    uint8_t i = 0;
    while (i < ABSENT && function->arguments[i] != letter)
        i++;
    return i;
}

uintptr_t relay_make(const void *space, const struct loaded *library,
                     const struct allocator_function *function, uintptr_t definition)
{
    for (size_t i = 0; i < RELAYS; i++) {
        if (relays[i].definition)
            continue;
        relays[i] = (struct relay){.definition = (any_function *)definition,
                                   .action = function->action,
                                   .block = position(function, 'b'),
                                   .size = position(function, 's'),
                                   .count = position(function, 'n'),
                                   .space = space,
                                   .library = library->dynamic};
        if (!loaded_is_libc(library))
            relays[i].own_calls = (struct range){library->base, (uintptr_t)library->dynamic};
        if (function->action == RELAY_DESTROY_HEAP)
            relays[i].visit_heap = (void *)loaded_address(library, "mi_heap_visit_blocks");
        return (uintptr_t)entries[i];
    }
    return 0;
}

void relays_reclaim(const void *space, const struct link_map *first, const struct link_map *library)
{
    for (struct relay *relay = relays; relay < relays + RELAYS; relay++) {
        if (!relay->definition || relay->space != space)
            continue;
        const struct link_map *map = first;
        while (map && map->l_ld != relay->library)
            map = map->l_next;
        if (!map || map == library)
            relay->definition = NULL;
    }
}

void relays_ignore_caller(const struct link_map *library)
{
    ignored_calls = (struct range){library->l_addr, (uintptr_t)library->l_ld};
}
