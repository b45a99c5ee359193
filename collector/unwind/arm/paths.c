#include "collector/unwind/arm/paths.h"

enum {
    HALFWORD = 2,
    WORD = 4,
    SLOT_STEP = 40503,
    SWITCH_INSTRUCTIONS_MAX = 6, /* from the test of its index to its jump */
    TABLE_ENTRIES_MAX = 4096,
    TABLE_DISTANCE_MAX = 8, /* from its jump */
    CASE_DISTANCE_MAX = 1 << 20,
};

/* The slot that has a visit, or the free one where it would go. Neighbours share a page. */
static uint16_t *find_slot(struct arm_paths *paths, uint32_t address, bool is_data)
{
    for (uint32_t index = (address & ~1U) + is_data;; index += SLOT_STEP) {
        uint16_t *const slot = &paths->slots[index % ARM_VISIT_SLOTS];
        if (*slot == 0 || (paths->visits[*slot - 1].address == address &&
                           paths->visits[*slot - 1].is_data == is_data))
            return slot;
    }
}

static struct arm_visit *add_visit(struct arm_paths *paths, uint32_t address, bool is_data)
{
    uint16_t *const slot = find_slot(paths, address, is_data);
    paths->has_dropped |= paths->visit_count == ARM_VISITS_MAX;
    if (*slot != 0 || paths->visit_count == ARM_VISITS_MAX)
        return NULL;
    paths->visits[paths->visit_count] = (struct arm_visit){address, .is_data = is_data};
    *slot = (uint16_t)++paths->visit_count;
    return &paths->visits[*slot - 1];
}

struct arm_visit *arm_paths_find(struct arm_paths *paths, uint32_t address)
{
    const uint16_t slot = *find_slot(paths, address, false);
    return slot ? &paths->visits[slot - 1] : NULL;
}

struct arm_visit *arm_paths_visit(struct arm_paths *paths, uint32_t address)
{
    return add_visit(paths, address, false);
}

void arm_paths_take_back(struct arm_paths *paths, uint32_t count)
{
    while (paths->visit_count > count) {
        const struct arm_visit *const visit = &paths->visits[--paths->visit_count];
        *find_slot(paths, visit->address, visit->is_data) = 0;
    }
}

void arm_paths_mark_data(struct arm_paths *paths, uint32_t address, uint32_t bytes)
{
    for (uint32_t offset = 0; offset < bytes; offset += HALFWORD)
        add_visit(paths, (address & ~1U) + offset, true);
}

bool arm_paths_is_data(struct arm_paths *paths, uint32_t address)
{
    return *find_slot(paths, address & ~1U, true) != 0;
}

void arm_paths_begin(struct arm_paths *paths, uint32_t address)
{
    arm_paths_take_back(paths, 0);
    paths->has_dropped = false;
    paths->branch_count = 0;
    paths->region_count = 1;
    paths->regions[0] = (struct arm_path){address, .compared = UINT32_MAX};
    arm_state_begin(&paths->regions[0].state);
}

bool arm_paths_next_region(struct arm_paths *paths, struct arm_path *path)
{
    if (paths->region_count == 0)
        return false;
    struct arm_path *lowest = paths->regions;
    for (uint32_t i = 1; i < paths->region_count; i++)
        if (paths->regions[i].address < lowest->address)
            lowest = &paths->regions[i];
    *path = *lowest;
    *lowest = paths->regions[--paths->region_count];
    return true;
}

bool arm_paths_next_branch(struct arm_paths *paths, struct arm_path *path)
{
    if (paths->branch_count == 0)
        return false;
    *path = paths->branches[--paths->branch_count];
    return true;
}

static void postpone(struct arm_paths *paths, const struct arm_path *path, uint32_t address,
                     bool is_region)
{
    uint32_t *const count = is_region ? &paths->region_count : &paths->branch_count;
    paths->has_dropped |= *count == ARM_WAITING_MAX;
    if (*count == ARM_WAITING_MAX)
        return;
    struct arm_path *const copy = &(is_region ? paths->regions : paths->branches)[(*count)++];
    *copy = *path;
    copy->address = address;
    copy->conditional_bytes_left = 0;
    copy->has_moved_sp = false;
}

static uint32_t read_case(struct arm_text *text, enum arm_table kind, uint32_t table,
                          uint32_t entry)
{
    switch (kind) {
    case ARM_TABLE_BYTES:
        return table + (uint32_t)HALFWORD * arm_text_bytes(text, entry)[0];
    case ARM_TABLE_HALFWORDS:
        return table + (uint32_t)HALFWORD * arm_text_halfword(text, entry);
    case ARM_TABLE_OFFSETS:
        return table + arm_text_word(text, entry);
    case ARM_TABLE_ADDRESSES:
        return arm_text_word(text, entry);
    default:
        return entry;
    }
}

/* A compiler puts a switch's table just after its jump, and tests the index first. With no such
 * test only the first entry is sure. Returns whether that was all of them. */
static bool jump_through_table(struct arm_paths *paths, const struct arm_path *path,
                               const struct arm_instruction *instruction)
{
    const enum arm_table kind = instruction->table;
    const uint32_t table = instruction->target ? instruction->target : path->taken;
    const uint32_t size = kind == ARM_TABLE_BYTES ? 1 : kind == ARM_TABLE_HALFWORDS ? 2 : WORD;
    const bool is_bounded = path->bound > 0 && path->bound <= TABLE_ENTRIES_MAX;
    if (kind == ARM_NO_TABLE || table - (path->address & ~1U) > TABLE_DISTANCE_MAX)
        return false;
    uint32_t limit = table + (is_bounded ? path->bound : 1) * size, last = 0, previous = 0;
    for (uint32_t entry = table; entry < limit; entry += size) {
        const uint32_t target =
            (read_case(paths->text, kind, table, entry) & ~1U) | arm_is_thumb(path->address);
        if (target - table + CASE_DISTANCE_MAX > 2 * CASE_DISTANCE_MAX)
            return false;
        if (target - arm_is_thumb(target) > entry)
            limit = MINIMUM(limit, target - arm_is_thumb(target));
        if (target != previous && target != last && last != 0)
            postpone(paths, path, MINIMUM(target, last), false);
        last = MAXIMUM(last, target);
        previous = target;
    }
    postpone(paths, path, last, true);
    if (kind != ARM_TABLE_JUMPS)
        arm_paths_mark_data(paths, table, limit - table);
    return is_bounded;
}

/* An address that is taken is a constant's, unless a jump goes through it first. */
static void note_constants(struct arm_paths *paths, struct arm_path *path,
                           const struct arm_instruction *instruction)
{
    const bool takes = instruction->constant != 0 && instruction->constant_bytes == 0;
    const bool goes_straight = instruction->flow == ARM_NEXT || instruction->conditional_bytes != 0;
    arm_paths_mark_data(paths, instruction->constant, instruction->constant_bytes);
    if (!takes && (goes_straight || instruction->flow == ARM_COMPUTED_JUMP))
        return;
    if (path->taken != 0 && path->taken % WORD == 0)
        arm_paths_mark_data(paths, path->taken, WORD);
    path->taken = takes ? instruction->constant : 0;
}

static bool is_before_table_jump(struct arm_text *text, uint32_t address)
{
    struct arm_instruction instruction = {0};
    for (int i = 0; i < SWITCH_INSTRUCTIONS_MAX && instruction.flow == ARM_NEXT; i++) {
        arm_text_peek(text, address, &instruction);
        address += instruction.length;
    }
    return instruction.table != ARM_NO_TABLE;
}

static void note_condition(struct arm_paths *paths, struct arm_path *path,
                           const struct arm_instruction *instruction)
{
    if (instruction->compares) {
        path->compared = instruction->compared;
        path->bound = 0;
    }
    if (instruction->tests_bound)
        path->bound = path->compared + 1;
    if (instruction->conditional_bytes != 0 && path->conditional_bytes_left == 0) {
        postpone(paths, path, path->address + instruction->conditional_bytes,
                 instruction->table != ARM_NO_TABLE);
        path->conditional_bytes_left = instruction->conditional_bytes;
    }
    if (instruction->flow != ARM_NEXT || path->conditional_bytes_left <= instruction->length)
        path->conditional_bytes_left = 0;
    else
        path->conditional_bytes_left -= instruction->length;
    path->has_moved_sp =
        path->conditional_bytes_left > 0 && (path->has_moved_sp || arm_writes(instruction, ARM_SP));
}

enum arm_flow arm_paths_advance(struct arm_paths *paths, struct arm_path *path,
                                const struct arm_instruction *instruction)
{
    note_constants(paths, path, instruction);
    note_condition(paths, path, instruction);
    arm_state_apply(&path->state, instruction);
    path->address += instruction->length;
    switch (instruction->flow) {
    case ARM_JUMP:
        if (instruction->tests_bound && is_before_table_jump(paths->text, path->address)) {
            postpone(paths, path, instruction->target, true);
            return ARM_JUMP;
        }
        path->address = instruction->target;
        return ARM_NEXT;
    case ARM_CALL:
        path->compared = UINT32_MAX;
        path->bound = 0;
        postpone(paths, path, path->address, true);
        return ARM_CALL;
    case ARM_COMPUTED_JUMP:
        return jump_through_table(paths, path, instruction) ? ARM_JUMP : ARM_COMPUTED_JUMP;
    default:
        return instruction->flow;
    }
}
