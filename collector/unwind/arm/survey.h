/* From a supposed caller at one instruction, works out the rule at all that it leads to, and checks
 * the supposition wherever the function leaves. This compiles for any processor. */
#pragma once

#include "collector/unwind/arm/paths.h"

enum { ARM_REGIONS_MAX = 1 << 14 };

/* Allocate it zeroed, and set `paths.text`. */
struct arm_survey {
    struct arm_caller caller;
    uint32_t function_limit; /* or 0 */
    struct arm_findings {
        bool leaves;        /* some path gets back to that caller */
        bool calls;         /* with the return address saved, and the stack aligned */
        bool jumps_unseen;  /* with a frame, so it may have code that was not reached */
        bool restores_sp;   /* from another register */
        bool moves_sp;      /* by an amount that varies */
        bool loses_r7;      /* on some paths, as a function that never returns may */
        bool loses_r11;     /* likewise */
        uint32_t frame_end; /* of the last instruction that has a frame */
    } findings;
    bool may_jump_unseen; /* it does, or would in a region that nothing confirmed */
    bool is_contradicted;
    bool has_frame;
    struct arm_path at_unseen_jump;
    struct {
        uint32_t start, limit;
    } bounds;               /* where paths end */
    uint32_t next_function; /* that the first region has run into, or 0 */
    uint32_t region_count;
    struct {
        uint16_t parent;
        bool is_void;
    } regions[ARM_REGIONS_MAX];
    struct arm_paths paths;
};

/* `caller` is in terms of the registers at `address`; null if a function is entered there. False if
 * the code contradicts it. */
bool arm_survey_run(struct arm_survey *survey, uint32_t address, const struct arm_caller *caller,
                    uint32_t function_limit);

/* False if the last survey has no rule for that visit, which may be null. */
bool arm_survey_rule(const struct arm_survey *survey, const struct arm_visit *visit,
                     struct rule *rule);
