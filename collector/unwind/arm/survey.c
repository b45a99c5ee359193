/* The code after a call is kept only if nothing in it contradicts the frame, and something in it
 * shows that it has one. Another function would have to push before it did any of those things. */
#include "collector/unwind/arm/survey.h"

#include "collector/unwind/arm/landmarks.h"

enum { HALFWORD = 2, WORD = 4, STACK_ALIGNMENT = 8 };

#define FUNCTION_BYTES_MAX (UINT32_C(256) << 10)

enum { SAVED_BY_CALLEE = 0x0ff0 | 1 << ARM_LR };

struct region {
    uint16_t number;
    bool is_guess; /* no path was seen to lead to it */
    int32_t sp_distance;
    bool is_confirmed;
    bool is_refuted;
};

static struct arm_row row_of(const struct arm_survey *survey, const struct arm_path *path)
{
    return arm_state_row(&path->state, &survey->caller, arm_is_thumb(path->address));
}

static bool is_frameless(const struct arm_row *row)
{
    return row->sp_distance == 0 && row->pc == SAVED_UNCHANGED;
}

static bool is_on_stack(int16_t offset)
{
    return offset != SAVED_UNCHANGED && offset != SAVED_NOWHERE;
}

static bool join_register(int16_t first, int16_t second, bool *is_lost)
{
    *is_lost |= first != second;
    return first == second || (!is_on_stack(first) && !is_on_stack(second));
}

/* Two paths may meet with different stack pointers if one of them has called alloca. */
static void join(struct arm_survey *survey, struct region *region, struct arm_visit *visit,
                 const struct arm_row *row)
{
    struct arm_findings *const findings = &survey->findings;
    struct arm_row *const first = &visit->row;
    const bool has_same_fp = first->fp == row->fp && first->fp_distance == row->fp_distance &&
                             row->fp_distance != ARM_NO_DISTANCE;
    findings->moves_sp |= first->sp_distance != row->sp_distance;
    region->is_refuted |= (first->sp_distance != row->sp_distance && !has_same_fp) ||
                          first->pc != row->pc ||
                          !join_register(first->r7, row->r7, &findings->loses_r7) ||
                          !join_register(first->r11, row->r11, &findings->loses_r11);
    region->is_confirmed |= visit->region != region->number;
}

static bool is_restored(struct arm_value value, struct arm_value wanted)
{
    return wanted.base == ARM_UNKNOWN || arm_value_equal(value, wanted);
}

/* A path that has changed stacks, as in longjmp, says nothing either way. */
static void leave(struct arm_survey *survey, struct region *region, const struct arm_path *path)
{
    const struct arm_caller found = arm_state_caller(&path->state), *const caller = &survey->caller;
    const int32_t distance = arm_value_distance(found.sp, caller->sp);
    const bool returns = arm_value_equal(found.pc, caller->pc);
    if (distance == 0 && returns && is_restored(found.r7, caller->r7) &&
        is_restored(found.r11, caller->r11)) {
        survey->findings.leaves = region->is_confirmed = true;
    } else if (distance != ARM_NO_DISTANCE) {
        region->is_refuted = true;
        survey->is_contradicted |= returns && distance != 0 && !survey->findings.leaves;
    }
}

static void call(struct arm_survey *survey, struct region *region, const struct arm_row *row)
{
    const bool has_moved = row->sp_distance != region->sp_distance;
    survey->findings.calls |= row->sp_distance % STACK_ALIGNMENT == 0;
    region->is_confirmed |= !has_moved || row->fp_distance != ARM_NO_DISTANCE;
    region->is_refuted |= has_moved && region->is_guess;
}

static void jump_unseen(struct arm_survey *survey, struct region *region,
                        const struct arm_path *path, const struct arm_row *row)
{
    if (!survey->findings.jumps_unseen)
        survey->at_unseen_jump = *path;
    survey->findings.jumps_unseen = true;
    region->is_refuted |= region->is_guess && row->sp_distance != region->sp_distance;
    region->is_confirmed |= region->is_guess && path->address < survey->findings.frame_end;
}

static bool writes_saved_register(const struct arm_instruction *instruction)
{
    for (unsigned reg = 0; reg < ARM_REGISTERS; reg++)
        if (SAVED_BY_CALLEE >> reg & 1 && arm_writes(instruction, reg))
            return true;
    return false;
}

static bool begins_function(const struct arm_row *row, const struct arm_instruction *instruction)
{
    return arm_pushes_lr(instruction) && is_on_stack(row->pc);
}

/* Where the visited code begins that runs straight into an address. */
static uint32_t start_of_run(struct arm_paths *paths, uint32_t address)
{
    for (uint32_t length = HALFWORD; length <= WORD; length += HALFWORD) {
        const struct arm_visit *const before = arm_paths_find(paths, address - length);
        if (before && before->length == length && before->may_go_on) {
            address -= length;
            length = 0;
        }
    }
    return address;
}

/* What one instruction says of its region. Returns whether the path may pass it. */
static bool examine(struct arm_survey *survey, struct region *region, const struct arm_row *row,
                    const struct arm_instruction *instruction)
{
    struct arm_findings *const findings = &survey->findings;
    const bool pushes = arm_pushed_bytes(instruction) != 0;
    if (!region->is_confirmed)
        region->is_confirmed = is_frameless(row) || (!pushes && writes_saved_register(instruction));
    region->is_refuted |= instruction->flow == ARM_UNDEFINED ||
                          (row->sp_distance < 0 && row->sp_distance != ARM_NO_DISTANCE) ||
                          begins_function(row, instruction) ||
                          (pushes && instruction->transfer.count > 0 && !region->is_confirmed);
    findings->moves_sp |= row->sp_distance == ARM_NO_DISTANCE;
    findings->restores_sp |= instruction->copy.is_present && instruction->copy.to == ARM_SP &&
                             instruction->copy.from != ARM_SP;
    /* What is found of one frame may not hold for another. */
    const bool begins_other_frame = is_frameless(row) && pushes && survey->has_frame;
    survey->has_frame |= !is_frameless(row) || pushes;
    return !region->is_refuted && !begins_other_frame;
}

static struct arm_visit *visit_once(struct arm_survey *survey, struct region *region,
                                    const struct arm_path *path)
{
    struct arm_paths *const paths = &survey->paths;
    const struct arm_row row = row_of(survey, path);
    struct arm_visit *visit = arm_paths_find(paths, path->address);
    if (visit) {
        join(survey, region, visit, &row);
        return NULL;
    }
    if (path->address < survey->bounds.start || path->address >= survey->bounds.limit)
        return NULL;
    region->is_refuted |= region->number > 0 && arm_paths_is_data(paths, path->address);
    visit = region->is_refuted ? NULL : arm_paths_visit(paths, path->address);
    if (visit) {
        visit->row = row;
        visit->region = region->number;
        visit->depends_on_condition = path->has_moved_sp;
    }
    return visit;
}

static void follow(struct arm_survey *survey, struct region *region, struct arm_path *path)
{
    struct arm_paths *const paths = &survey->paths;
    uint32_t at_last_branch = paths->visit_count;
    for (struct arm_visit *visit; (visit = visit_once(survey, region, path));) {
        struct arm_instruction instruction;
        arm_text_decode(paths->text, path->address, &instruction);
        visit->length = instruction.length;
        visit->is_call = instruction.flow == ARM_CALL;
        visit->may_go_on = instruction.flow == ARM_NEXT || instruction.conditional_bytes != 0;
        if (region->number == 0 && begins_function(&visit->row, &instruction))
            survey->next_function = start_of_run(paths, path->address);
        if (!examine(survey, region, &visit->row, &instruction))
            return;
        /* Such a call is a new thread's first, as in clone, and this caller is not that thread's.
         */
        if (visit->is_call && !is_on_stack(visit->row.pc)) {
            region->is_refuted |= region->number > 0;
            arm_paths_take_back(paths, at_last_branch);
            return;
        }
        const bool has_frame = !is_frameless(&visit->row);
        if (has_frame)
            survey->findings.frame_end =
                MAXIMUM(survey->findings.frame_end, path->address + instruction.length);
        path->has_had_frame |= has_frame;
        const enum arm_flow flow = arm_paths_advance(paths, path, &instruction);
        if (instruction.conditional_bytes != 0)
            at_last_branch = paths->visit_count;
        const bool is_tail_call =
            !has_frame &&
            (flow == ARM_COMPUTED_JUMP || (instruction.flow == ARM_JUMP && path->has_had_frame));
        if (flow == ARM_LEAVE || is_tail_call)
            leave(survey, region, path);
        else if (flow == ARM_CALL)
            call(survey, region, &visit->row);
        else if (flow == ARM_COMPUTED_JUMP)
            jump_unseen(survey, region, path, &visit->row);
        if (flow != ARM_NEXT || is_tail_call)
            return;
    }
}

enum verdict { KEPT, UNCONFIRMED, REFUTED };

static enum verdict survey_region(struct arm_survey *survey, struct arm_path *path, bool is_guess)
{
    struct arm_paths *const paths = &survey->paths;
    const struct arm_findings before = survey->findings;
    const uint32_t visit_count = paths->visit_count, waiting_count = paths->region_count;
    paths->has_dropped |= survey->region_count == ARM_REGIONS_MAX;
    if (survey->region_count == ARM_REGIONS_MAX)
        return REFUTED;
    struct region region = {(uint16_t)survey->region_count, is_guess,
                            row_of(survey, path).sp_distance,
                            .is_confirmed = survey->region_count == 0 ||
                                            (!is_guess && path->address < survey->function_limit)};
    survey->regions[region.number].parent = is_guess ? 0 : path->region;
    survey->regions[region.number].is_void = false;
    path->region = region.number;
    do
        follow(survey, &region, path);
    while (!region.is_refuted && arm_paths_next_branch(paths, path));
    if (region.is_confirmed && !region.is_refuted) {
        survey->region_count++;
        return KEPT;
    }
    arm_paths_take_back(paths, visit_count);
    paths->branch_count = 0;
    paths->region_count = waiting_count;
    survey->may_jump_unseen |= survey->findings.jumps_unseen && !region.is_refuted;
    survey->findings = before;
    return region.is_refuted ? REFUTED : UNCONFIRMED;
}

static void survey_waiting(struct arm_survey *survey)
{
    for (struct arm_path path; arm_paths_next_region(&survey->paths, &path);)
        survey_region(survey, &path, false);
}

/* Passes over instructions that run one into the next. */
static uint32_t skip_block(struct arm_paths *paths, uint32_t address)
{
    struct arm_instruction instruction;
    do {
        arm_text_decode(paths->text, address, &instruction);
        address += instruction.length;
    } while ((instruction.flow == ARM_NEXT || instruction.conditional_bytes != 0) &&
             !arm_paths_find(paths, address) && !arm_paths_is_data(paths, address));
    return address;
}

/* The function ends before the next one's prologue, though it may have a cold part elsewhere. */
static void set_bounds(struct arm_survey *survey, uint32_t entry)
{
    struct arm_paths *const paths = &survey->paths;
    const uint32_t step = arm_is_thumb(entry) ? HALFWORD : WORD;
    const uint32_t end = entry + MINIMUM(paths->text->limit - entry, FUNCTION_BYTES_MAX);
    uint32_t limit = entry;
    do
        limit = arm_prologue_after(paths->text, limit + step, end);
    while (limit < end && (arm_paths_find(paths, limit) || arm_paths_is_data(paths, limit)));
    survey->bounds.start = survey->findings.frame_end = entry;
    survey->bounds.limit = limit = MINIMUM(limit, survey->bounds.limit);
    for (const struct arm_visit *visit = paths->visits; visit < paths->visits + paths->visit_count;
         visit++)
        if (!visit->is_data && visit->address < limit && !is_frameless(&visit->row))
            survey->findings.frame_end =
                MAXIMUM(survey->findings.frame_end, visit->address + visit->length);
}

/* A computed goto leads to the code that nothing else does, between the function's first and last
 * instructions, and perhaps after them until something refutes it. */
static void survey_gaps(struct arm_survey *survey, uint32_t address)
{
    struct arm_paths *const paths = &survey->paths;
    enum verdict verdict = KEPT;
    while (address < survey->bounds.limit && paths->text->instructions_left > 0 &&
           (verdict != REFUTED || address <= survey->findings.frame_end)) {
        struct arm_path path = survey->at_unseen_jump;
        const struct arm_visit *const visit = arm_paths_find(paths, address);
        path.address = address;
        path.bound = path.taken = 0;
        verdict = KEPT;
        if (visit) {
            address += visit->length;
        } else if (arm_paths_is_data(paths, address)) {
            address += arm_is_thumb(address) ? HALFWORD : WORD;
        } else {
            verdict = survey_region(survey, &path, true);
            survey_waiting(survey);
            address = arm_paths_find(paths, address) ? address : skip_block(paths, address);
        }
    }
}

/* A constant may be found to be one only after it has been taken for code. */
static void void_constants(struct arm_survey *survey)
{
    struct arm_paths *const paths = &survey->paths;
    for (const struct arm_visit *visit = paths->visits; visit < paths->visits + paths->visit_count;
         visit++)
        if (!visit->is_data && visit->region > 0 && arm_paths_is_data(paths, visit->address))
            survey->regions[visit->region].is_void = true;
    for (uint32_t i = 1; i < survey->region_count; i++)
        survey->regions[i].is_void |= survey->regions[survey->regions[i].parent].is_void;
}

static bool survey_first_region(struct arm_survey *survey, uint32_t address,
                                const struct arm_caller *caller)
{
    struct arm_path path;
    arm_paths_begin(&survey->paths, address);
    arm_paths_next_region(&survey->paths, &path);
    survey->caller = caller ? *caller : arm_state_caller(&path.state);
    survey->findings = (struct arm_findings){0};
    survey->is_contradicted = survey->has_frame = survey->may_jump_unseen = false;
    survey->region_count = survey->next_function = survey->bounds.start = 0;
    return survey_region(survey, &path, false) == KEPT;
}

bool arm_survey_run(struct arm_survey *survey, uint32_t address, const struct arm_caller *caller,
                    uint32_t function_limit)
{
    survey->function_limit = function_limit;
    survey->bounds.limit = UINT32_MAX;
    /* A compiler may send what it knows never to happen to the function's end. */
    while (!survey_first_region(survey, address, caller)) {
        if (caller || survey->next_function <= address)
            return false;
        survey->bounds.limit = survey->next_function;
    }
    survey_waiting(survey);
    if (survey->findings.jumps_unseen && !caller) {
        set_bounds(survey, address);
        survey_gaps(survey, address);
        survey_gaps(survey, address); /* for the blocks that turned out not to be the last */
    }
    survey->findings.jumps_unseen |= survey->paths.has_dropped;
    survey->may_jump_unseen |= survey->findings.jumps_unseen;
    void_constants(survey);
    return survey->paths.text->instructions_left > 0 &&
           (survey->findings.leaves || !survey->is_contradicted);
}

/* The stack pointer is preferred where it is sure, since it alone is known of a sleeping thread. */
bool arm_survey_rule(const struct arm_survey *survey, const struct arm_visit *visit,
                     struct rule *rule)
{
    const struct arm_findings *const findings = &survey->findings;
    if (!visit || visit->is_data || visit->depends_on_condition ||
        survey->regions[visit->region].is_void)
        return false;
    struct arm_row row = visit->row;
    if (findings->loses_r7 && !is_on_stack(row.r7))
        row.r7 = SAVED_NOWHERE;
    if (findings->loses_r11 && !is_on_stack(row.r11))
        row.r11 = SAVED_NOWHERE;
    return arm_row_to_rule(
        &row, findings->moves_sp || (findings->jumps_unseen && findings->restores_sp), rule);
}
