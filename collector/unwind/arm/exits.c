/* A call leaves lr unknown, so a path that runs on into the next function finds no return address
 * there. Only constants could mislead it, and the instructions that load them say where they are.
 */
#include "collector/unwind/arm/exits.h"

enum { CONSTANT_DISTANCE_MAX = 4096 };

struct search {
    struct arm_paths *paths;
    const struct arm_tables *tables;
    struct arm_caller caller;
    enum arm_exit exit;
};

/* Decoding that begins within a Thumb instruction soon falls into step. */
static void mark_earlier_constants(struct arm_paths *paths, uint32_t address)
{
    struct arm_instruction instruction;
    const uint32_t distance =
        MINIMUM(address - paths->text->start, (uint32_t)CONSTANT_DISTANCE_MAX);
    for (uint32_t at = address - distance / 4 * 4; at < address; at += instruction.length) {
        instruction.length = arm_is_thumb(address) ? 2 : 4;
        if (arm_paths_is_data(paths, at))
            continue;
        arm_text_decode(paths->text, at, &instruction);
        if (instruction.constant > at)
            arm_paths_mark_data(paths, instruction.constant,
                                MAXIMUM(instruction.constant_bytes, 4));
    }
}

static void take_exit(struct search *search, struct arm_caller caller, enum arm_exit exit)
{
    if (exit > search->exit && arm_caller_is_possible(&caller)) {
        search->caller = caller;
        search->exit = exit;
    }
}

static void follow(struct search *search, struct arm_path *path, bool may_be_data)
{
    struct arm_paths *const paths = search->paths;
    enum arm_flow flow = ARM_NEXT;
    while (flow == ARM_NEXT) {
        if ((may_be_data && arm_paths_is_data(paths, path->address)) ||
            !arm_paths_visit(paths, path->address))
            return;
        struct arm_instruction instruction;
        arm_text_decode(paths->text, path->address, &instruction);
        flow = arm_paths_advance(paths, path, &instruction);
    }
    const struct arm_caller caller = arm_state_caller(&path->state);
    if (flow == ARM_LEAVE) {
        take_exit(search, caller, ARM_EXIT_SURE);
    } else if (flow == ARM_COMPUTED_JUMP) { /* An lr that has been popped is a return address. */
        take_exit(search, caller, caller.pc.is_loaded ? ARM_EXIT_SURE : ARM_EXIT_UNSURE);
    } else if (flow == ARM_CALL) {
        const struct rule rule = search->tables->at_call(search->tables->context, path->address);
        if (rule.kind == RULE_FRAME)
            take_exit(search, arm_state_caller_by_rule(&path->state, &rule), ARM_EXIT_SURE);
    }
}

enum arm_exit arm_find_exit(struct arm_paths *paths, uint32_t address,
                            const struct arm_tables *tables, struct arm_caller *caller)
{
    struct search search = {paths, tables, .exit = ARM_NO_EXIT};
    struct arm_path path;
    arm_paths_begin(paths, address);
    for (uint32_t region = 0; search.exit != ARM_EXIT_SURE && arm_paths_next_region(paths, &path);
         region++) {
        if (region == 1)
            mark_earlier_constants(paths, address);
        do
            follow(&search, &path, region > 0);
        while (search.exit != ARM_EXIT_SURE && arm_paths_next_branch(paths, &path));
    }
    *caller = search.caller;
    return search.exit;
}
