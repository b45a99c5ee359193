/* Follows the paths through a function, and visits each instruction once.
 *
 * A call may never return, and what comes after it is then a constant or another function. A
 * switch's default or last case may be unreachable, and is then the function's end too. So each of
 * those begins a region, which is all that it leads to without passing another, and can be taken
 * back whole. This compiles for any processor. */
#pragma once

#include "collector/unwind/arm/state.h"
#include "collector/unwind/arm/text.h"

enum {
    ARM_VISITS_MAX = 48 << 10,
    ARM_VISIT_SLOTS = 128 << 10,
    ARM_WAITING_MAX = 1024,
};

struct arm_path {
    uint32_t address;
    struct arm_state state;
    uint16_t region; /* while it waits to begin one, the region that it came from */
    /* Of instructions that run only if some condition holds. */
    uint8_t conditional_bytes_left;
    bool has_moved_sp; /* one of those has */
    bool has_had_frame;
    uint32_t compared;
    uint32_t bound; /* how many entries a jump table would have, or 0 */
    uint32_t taken; /* an address that may be that table's, or 0 */
};

/* An instruction, or a halfword of data. */
struct arm_visit {
    uint32_t address;
    struct arm_row row;
    uint16_t region;
    uint8_t length;
    bool is_data : 1;
    bool is_call : 1;
    bool may_go_on : 1; /* to the next instruction, other than by returning from a call */
    bool depends_on_condition : 1; /* the row holds only if the instructions before it ran */
};

/* Allocate it zeroed. Only the pages that are used are ever touched. */
struct arm_paths {
    struct arm_text *text;
    bool has_dropped; /* some path, for want of room */
    uint32_t visit_count;
    uint32_t branch_count;
    uint32_t region_count;
    struct arm_visit visits[ARM_VISITS_MAX];
    uint16_t slots[ARM_VISIT_SLOTS]; /* one more than a visit's index */
    struct arm_path branches[ARM_WAITING_MAX];
    struct arm_path regions[ARM_WAITING_MAX];
};

/* Forgets everything, and has one region wait at an address. */
void arm_paths_begin(struct arm_paths *paths, uint32_t address);
/* Takes the lowest region that waits, since code refers to constants that lie after it. */
bool arm_paths_next_region(struct arm_paths *paths, struct arm_path *path);
bool arm_paths_next_branch(struct arm_paths *paths, struct arm_path *path);

/* Null if there is none. */
struct arm_visit *arm_paths_find(struct arm_paths *paths, uint32_t address);
/* Null if there is no room. */
struct arm_visit *arm_paths_visit(struct arm_paths *paths, uint32_t address);
/* Forgets all visits but the first `count`. */
void arm_paths_take_back(struct arm_paths *paths, uint32_t count);

void arm_paths_mark_data(struct arm_paths *paths, uint32_t address, uint32_t bytes);
bool arm_paths_is_data(struct arm_paths *paths, uint32_t address);

/* Moves a path over its instruction, and has the other ways from there wait. Returns where that
 * leaves it: ARM_NEXT if it goes on, and ARM_JUMP if all its targets wait. */
enum arm_flow arm_paths_advance(struct arm_paths *paths, struct arm_path *path,
                                const struct arm_instruction *instruction);
