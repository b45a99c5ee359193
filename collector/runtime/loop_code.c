#include "collector/runtime/loop_code.h"

#include "collector/unwind/function_range.h"

#include <string.h>

enum { SCANNED_BYTES_MAX = 256 << 10, CHUNK_BYTES = 1024, JUMP_BYTES = 5, CANDIDATES_MAX = 64 };

/* Goes through x86-64 code for the bytes of a far jump, which are not always an instruction. No
 * compiler splits functions on AArch64 unless it is asked to. */
struct jump_scan {
    struct unwinder *unwinder;
    const struct placement *placement;
    struct function_range rest;
    struct function_range chunk;
    bool takes_calls;
    uint8_t previous; /* the byte before `rest` */
    uint8_t bytes[CHUNK_BYTES];
};

/* The next jump's target, or 0 at the end. */
static uint64_t next_target(struct jump_scan *scan)
{
    while (scan->rest.start + JUMP_BYTES <= scan->rest.limit) {
        const uint64_t at = scan->rest.start++;
        if (at + JUMP_BYTES > scan->chunk.limit) {
            scan->chunk = (struct function_range){at, MINIMUM(at + CHUNK_BYTES, scan->rest.limit)};
            if (!unwinder_read(scan->unwinder, scan->placement, at, scan->bytes,
                               scan->chunk.limit - at))
                return 0;
        }
        const uint8_t *const code = scan->bytes + (at - scan->chunk.start);
        int32_t distance;
        memcpy(&distance, code + 1, sizeof distance);
        const uint64_t target = at + JUMP_BYTES + (uint64_t)distance;
        const bool is_jump = code[0] == 0xe9 || (scan->previous == 0x0f && code[0] >> 4 == 8);
        scan->previous = code[0];
        if ((is_jump || (scan->takes_calls && code[0] == 0xe8)) &&
            target >= scan->placement->start && target < scan->placement->limit)
            return target;
    }
    return 0;
}

static void begin_scan(struct jump_scan *scan, struct unwinder *unwinder,
                       const struct placement *placement, struct function_range code)
{
    code.limit = MINIMUM(code.limit, code.start + SCANNED_BYTES_MAX);
    *scan = (struct jump_scan){unwinder, placement, .rest = code};
}

static bool is_inside(struct function_range function, uint64_t address)
{
    return address > function.start && address < function.limit;
}

/* A function and its cold part jump into the middle of each other, as no two functions do. */
static struct function_range find_cold_part(struct unwinder *unwinder,
                                            const struct placement *placement,
                                            struct function_range function)
{
    struct jump_scan out, back;
    begin_scan(&out, unwinder, placement, function);
    for (uint64_t target, tried = 0; tried < CANDIDATES_MAX && (target = next_target(&out));) {
        if (target >= function.start && target < function.limit)
            continue;
        const struct function_range part = function_range_find(unwinder, placement, target);
        tried++;
        begin_scan(&back, unwinder, placement, part);
        while ((target = next_target(&back)))
            if (is_inside(function, target))
                return part;
    }
    return (struct function_range){0};
}

static void add_part(struct loop_code *found, const struct placement *code,
                     struct function_range part)
{
    if (part.start == 0 || found->count == LOOP_CODE_PARTS_MAX)
        return;
    found->parts[found->count].start = (uint32_t)(part.start - code->bias);
    found->parts[found->count++].size = (uint32_t)(part.limit - part.start);
}

static void find_own_parts(struct unwinder *unwinder, const struct placement *code,
                           struct function_range function, struct loop_code *found)
{
    add_part(found, code, function);
    add_part(found, code, find_cold_part(unwinder, code, function));
}

static void find_callees(struct unwinder *unwinder, const struct placement *code,
                         struct function_range function, struct loop_code *found)
{
    struct jump_scan scan;
    begin_scan(&scan, unwinder, code, function);
    scan.takes_calls = true;
    for (uint64_t target, tried = 0; tried < CANDIDATES_MAX && (target = next_target(&scan));
         tried++) {
        const struct function_range callee = function_range_find(unwinder, code, target);
        if (callee.start == target)
            add_part(found, code, callee);
    }
}

static bool holds(struct runtime_view view, struct loop_code *found, uint64_t address,
                  frame_t frame,
                  void (*find)(struct unwinder *, const struct placement *, struct function_range,
                               struct loop_code *))
{
    struct unwinder *const unwinder = view.process->unwinder;
    const struct address_space *const space = view.process->space;
    const struct placement *const code = address_space_find(space, address, space->generation);
    if (code && code->is_elf && (address != found->address || code->module != found->module)) {
        *found = (struct loop_code){address, code->module, .count = 0};
        find(unwinder, code, function_range_find(unwinder, code, address), found);
    }
    for (size_t i = 0; i < found->count; i++)
        if (frame - frame_make(found->module, found->parts[i].start) < found->parts[i].size)
            return true;
    return false;
}

bool loop_code_holds(struct runtime_view view, struct loop_code *loop, uint64_t address,
                     frame_t frame)
{
    return holds(view, loop, address, frame, find_own_parts);
}

bool loop_code_calls(struct runtime_view view, struct loop_code *callees, uint64_t address,
                     frame_t frame)
{
    return holds(view, callees, address, frame, find_callees);
}
